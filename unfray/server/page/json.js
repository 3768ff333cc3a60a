// JSON whose numbers stay as they were written. JavaScript would round 1234567890123456789, and make 1 of 1.0.

class WrittenNumber extends Number {
  #source;

  constructor(source) {
    super(source);
    this.#source = source;
  }

  toJSON() {
    return JSON.rawJSON(this.#source);
  }
}

const exact = (_, value, { source }) =>
  typeof value === "number" && String(value) !== source ? new WrittenNumber(source) : value;

/** `JSON.stringify` gives the same numbers back. */
export const parse = (text) => JSON.parse(text, exact);

/** The object that a text holds, or null. */
export function objectIn(text) {
  try {
    const value = parse(text);
    return value !== null && Object.getPrototypeOf(value) === Object.prototype ? value : null;
  } catch {
    return null;
  }
}
