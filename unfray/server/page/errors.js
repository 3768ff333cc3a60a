// What went wrong, in users' words. The server gives a code, and an English text that is kept as the detail.

import { h } from "./dom.js";
import { chinese, t } from "./words.js";

const CAUSES = {
  offline: ["The server cannot be reached. Check your connection.", "无法连接服务器，请检查网络。"],
  not_signed_in: ["You are not signed in. Reload the page to sign in.", "你尚未登录，请刷新页面后登录。"],
  forbidden: ["The server does not allow this from this address.", "服务器不允许从这个地址进行此操作。"],
  no_thread: ["This thread does not exist. It may have been deleted.", "这个会话不存在，可能已被删除。"],
  not_found: ["That is no longer there.", "该内容已不存在。"],
  busy: ["This thread is still being answered. Wait, or stop the answer.", "这个会话还在回答中，请稍候或先停止回答。"],
  conflict: ["The thread does not allow this now.", "会话当前的状态不允许此操作。"],
  thread_changed: [
    "The thread was changed elsewhere, so nothing was done. Look at it, and try again.",
    "会话已在别处更改，因此未做任何改动。请查看后重试。",
  ],
  not_waiting: [
    "This no longer waits for you. It may have been answered in another tab.",
    "这里已不再等待你的回答，可能已在其他标签页处理过。",
  ],
  bad_input: ["The server could not use what was sent.", "服务器无法处理发送的内容。"],
  bad_answer: ["That answer could not be used. Change it, and try again.", "这个回答无法使用，请修改后重试。"],
  bad_attachment: ["An attached file cannot be read. Remove it, and send again.", "有附件无法读取，请移除后重新发送。"],
  bad_export: ["This file cannot be read as conversations. Nothing was imported.", "无法从这个文件读出对话，未导入任何内容。"],
  import_in_progress: ["Another import is in progress. Try again when it ends.", "另一项导入正在进行，请稍后重试。"],
  too_large: ["That is too large for the server. Send less at a time.", "内容超出服务器的上限，请分几次发送。"],
  too_many_runs: ["The server is busy. Try again in a moment.", "服务器繁忙，请稍后重试。"],
  server_stopped: ["The server was stopped before the answer was finished.", "回答尚未完成，服务器就停止了。"],
  unavailable: [
    "The server cannot answer now. Whoever runs it can find the cause in its log.",
    "服务器暂时无法响应，管理员可在日志中查看原因。",
  ],
  internal: ["Something went wrong on the server. Its log says what.", "服务器出错了，原因记录在它的日志中。"],

  model_auth: ["The model's provider refused the API key.", "模型服务商拒绝了 API 密钥。"],
  model_quota: ["The account with the model's provider has no credit or quota left.", "模型服务商账户的余额或额度已用完。"],
  model_rate_limit: ["The model's provider has too many requests. Try again later.", "模型服务商正在限流，请稍后重试。"],
  model_connection: ["The model's provider cannot be reached.", "无法连接模型服务商。"],
  model_timeout: ["The model did not answer in time.", "模型响应超时。"],
  model_not_found: ["The provider does not know this model.", "服务商没有这个模型。"],
  model_overflow: ["This is too long for the model. Send less at a time.", "内容超出了模型的长度上限，请缩短后重试。"],
  model_moderation: ["The provider's content filter refused this. Try other words.", "内容被服务商的审核拒绝，请换一种说法。"],
  model_media: ["The model cannot take this attachment.", "模型无法处理这个附件。"],
  model_empty: ["The model gave no answer.", "模型没有给出回答。"],
  model_format: ["The model's answer did not have the form that was asked for.", "模型的回答不符合要求的格式。"],
  model_no_tool_parser: ["The model's server is not set up for tools.", "模型服务未启用工具调用。"],
  model_request: ["The model's provider refused the request.", "模型服务商拒绝了请求。"],
  model_internal: ["The call to the model failed.", "调用模型失败。"],
  model_server: ["The model's provider failed. Try again later.", "模型服务商出错了，请稍后重试。"],
};

const NO_DETAIL = /^(offline|no_thread|not_(signed_in|found|waiting)|busy|thread_changed|server_stopped|import_in)/;
const OPEN_DETAIL = /^bad_/; // it names the field or the file

/** Its `message` is in the page's language. */
export class Failure extends Error {
  constructor(code, detail = "") {
    super((Object.hasOwn(CAUSES, code) ? CAUSES[code] : CAUSES.internal)[+chinese]);
    Object.assign(this, { code, detail: NO_DETAIL.test(code) ? "" : detail });
  }
}

export function errorCard({ message, code, detail }, ...buttons) {
  const told = h("p", { lang: "en" }, detail);
  const more = detail && h("details", { open: OPEN_DETAIL.test(code) }, h("summary", {}, t("details")), told);
  return h("div.failure", {}, h("div", { role: "alert" }, h("p.error", {}, message), more), buttons);
}
