// The files that wait in the message box, each as `{name, url}` with its bytes in a data URL.

import { h, icon, iconButton } from "./dom.js";
import { isPicture } from "./files.js";
import { megabytes, t } from "./words.js";

const BASE64 = 4 / 3;

/** Fails, in users' words, for a file that the server would refuse beside the `others`. */
export async function readAttachment(file, others, bodyBytes) {
  const taken = others.reduce((sum, { url }) => sum + (url?.length ?? 0), 0);
  if (!file.size) throw new Error(t("emptyFile", file.name));
  if (taken + file.size * BASE64 > bodyBytes) throw new Error(t("fileTooLarge", file.name, megabytes(bodyBytes / BASE64)));
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: [...file.name].slice(-200).join(""), url: reader.result });
    reader.onerror = () => reject(new Error(t("unreadable", file.name)));
    reader.readAsDataURL(file);
  });
}

export const forRequest = ({ name, url }) => ({ name, data: url.slice(url.indexOf(",") + 1) });

/** As a part of the message that is shown until the server has it. */
export const asPart = ({ name, url }) => ({ type: isPicture(url) ? "image" : "file", url, extras: { filename: name } });

/** A file with no `url` was too large to keep through a reload. */
export function attachmentChip({ name, url }, remove) {
  const face = isPicture(url) ? h("img", { src: url, alt: "" }) : icon("clip");
  const lost = !url && h("span.warning", {}, t("attachAgain"));
  return h("li.chip", {}, face, h("span.name", {}, name), lost, iconButton("close", t("remove", name), remove));
}
