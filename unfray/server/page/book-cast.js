// A novel's cast, to read and to edit.

import { Edit, labelled, textField } from "./book-editing.js";
import { headItem, remarkItem } from "./book-outline.js";
import { h, iconButton } from "./dom.js";
import { t } from "./words.js";

export function castItems(thread) {
  const { cast, outline } = thread.book.data;
  const edit = new Edit(thread, "cast", cast);
  // The server takes an empty list for a field that was left out.
  const input = (people) => (people.length ? { cast: people } : { outline: { ...thread.state.outline, characters: [] } });
  const card = ({ name, description, relations }, at) => ({
    key: `person ${at}`,
    from: [name, description, relations],
    make: () => h("div.card.person", {}, h("h3", {}, name), description && h("p", {}, description), related(relations)),
  });
  return [
    headItem(t("book.cast"), edit, Boolean(outline)),
    remarkItem(cast.length || edit.draft ? "book.castNote" : "book.noCast"),
    ...(edit.draft ? [edit.item({ fields, input })] : cast.map(card)),
  ];
}

const related = (relations) => relations && h("p.remark", {}, t("book.about", t("book.relations"), relations));

function fields(value, set) {
  const people = structuredClone(value);
  const changed = () => set(structuredClone(people));
  const row = (person) => {
    const setter = (name) => (text) => {
      person[name] = text;
      changed();
    };
    const name = h("input", { value: person.name, required: true, oninput: () => setter("name")(name.value) });
    const more = (key) => labelled(t(`book.${key}`), textField(null, person[key], setter(key), { rows: 1 }));
    const remove = iconButton("bin", t("book.removePerson"), () => {
      people.splice(people.indexOf(person), 1);
      changed();
      node.remove();
      add.focus();
    });
    const node = h("div.card.person", {}, labelled(t("book.name"), name), remove, ["description", "relations"].map(more));
    return node;
  };
  const onclick = () => {
    people.push({ name: "", description: "", relations: "" });
    changed();
    add.before(row(people.at(-1)));
    add.previousSibling.querySelector("input").focus();
  };
  const add = h("button", { type: "button", onclick }, t("book.addPerson"));
  return [people.map(row), add];
}
