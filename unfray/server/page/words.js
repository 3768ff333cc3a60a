// What the page says, in English and in Chinese. The causes of errors are in errors.js.

import { h } from "./dom.js";

const WORDS = {
  skip: ["Skip to the message box", "跳到输入框"],
  threads: ["Threads", "会话"],
  conversation: ["Conversation", "对话内容"],
  search: ["Search all threads", "搜索全部会话"],
  noThreads: ["No threads yet.", "还没有会话。"],
  said: ["{}: ", "{}："],
  noHits: ["Nothing found.", "没有找到。"],
  looseHits: ["No message has these words. These share some of the characters:", "没有消息包含这个词。以下消息含有其中的单字："],
  today: ["Today", "今天"],
  yesterday: ["Yesterday", "昨天"],
  lastDays: ["Previous {} days", "过去 {} 天"],
  signedIn: ["Signed in as {}", "已登录：{}"],
  keyUser: ["Signed in with a key ({})", "已用密钥登录（{}）"],
  localUser: ["Local user", "本机用户"],
  more: ["Show more", "显示更多"],
  earlier: ["Show earlier messages", "显示更早的消息"],
  later: ["Show later messages", "显示更晚的消息"],
  latest: ["Jump to the end", "回到最新"],
  back: ["Back", "返回"],
  export: ["Export", "导出"],
  plainText: ["Plain text", "纯文本"],
  delete: ["Delete", "删除"],
  reallyDelete: ["Delete this thread?", "删除这个会话？"],
  deleteNote: ["This cannot be undone.", "此操作无法撤销。"],
  rename: ["Rename", "重命名"],
  title: ["Title", "标题"],
  renameNote: ["With no title, the thread goes by its first question.", "留空则以第一个问题作为标题。"],
  save: ["Save", "保存"],
  cancel: ["Cancel", "取消"],
  close: ["Close", "关闭"],
  details: ["Details", "详细信息（英文）"],
  message: ["Message", "消息"],
  attach: ["Attach files", "添加附件"],
  remove: ["Remove {}", "移除 {}"],
  unreadable: ["{} could not be read.", "无法读取 {}。"],
  emptyFile: ["{} is empty, or is a folder.", "{} 是空文件或文件夹。"],
  fileTooLarge: ["{} is too large. The files of a message may have {} in all.", "{} 太大了。一条消息的附件合计不能超过 {}。"],
  attachAgain: ["attach it again", "请重新添加"],
  lostFile: ["{} was too large to keep through the reload. Attach it again, or remove it.", "{} 太大，刷新后未能保留。请重新添加或将它移除。"],
  dropHere: ["Drop files to attach them, or an export to import it", "拖入文件即可添加附件，拖入导出文件即可导入"],
  send: ["Send", "发送"],
  stop: ["Stop", "停止"],
  copy: ["Copy", "复制"],
  copied: ["Copied", "已复制"],
  notCopied: ["The browser did not allow copying.", "浏览器不允许复制。"],
  working: ["Working…", "正在处理…"],
  goOn: ["Go on", "继续"],
  tryAgain: ["Try again", "重试"],
  unfinished: ["This run has not finished.", "这次运行尚未完成。"],
  retry: ["{}. Trying again in {} s.", "{}，{} 秒后重试。"],
  retryWithin: ["{}. Trying again within {} s.", "{}，{} 秒内重试。"],
  "retry.rate_limit": ["{} is rate-limited", "{} 受到限流"],
  "retry.connection": ["{} cannot be reached", "无法连接 {}"],
  "retry.timeout": ["{} did not answer in time", "{} 响应超时"],
  "retry.server": ["{} failed", "{} 出错"],
  "wait.retrying": ["Trying again…", "正在重试…"],
  "wait.summary": ["Summarising earlier messages, to make room…", "正在为较早的消息写摘要，以腾出空间…"],
  "wait.tool": ["Waiting for {}: {} s so far.", "正在等待 {}，已过 {} 秒。"],
  "wait.model": ["Waiting for the model, which has sent nothing for {} s.", "正在等待模型，已有 {} 秒没有收到内容。"],
  "wait.book": ["Still writing: {} s since the last step.", "仍在写作，距上一步已过 {} 秒。"],
  "wait.offline": ["The connection to the server is lost. Reconnecting…", "与服务器的连接已断开，正在重连…"],

  edit: ["Edit", "编辑"],
  regenerate: ["Regenerate", "重新生成"],
  regenerateInFork: ["Regenerate in a new thread", "在新会话中重新生成"],
  editReplaces: ["Sending replaces this message and its answer.", "发送后将替换这条消息及其回答。"],
  editForks: ["Sending goes on in a new thread. This one stays as it is.", "发送后将在新会话中继续，本会话保持不变。"],
  forked: ["This is a new thread. The original keeps all that came later.", "这是一个新会话，后续的内容仍保留在原会话中。"],
  openOriginal: ["Open the original", "打开原会话"],
  replaced: ["The earlier answer, kept until you go on", "上一个回答（继续对话后不再保留）"],
  forget: ["Forget", "遗忘"],
  reallyForget: ["Forget this message?", "遗忘这条消息？"],
  forgetNote: [
    "It is erased for good, also from summaries, search and memory. Other messages that repeat it stay: forget those too.",
    "它将被永久抹除，摘要、搜索和记忆中也不再保留。复述过它的其他消息不受影响，需要另行遗忘。",
  ],

  temporary: ["Temporary", "临时对话"],
  "hello.temporary": ["Temporary chat", "临时对话"],
  "about.temporary": [
    "It does not use your memory or add to it, and it is deleted when you open another thread.",
    "它既不读取也不写入你的记忆，打开其他会话时即被删除。",
  ],
  temporaryNote: ["Temporary: not remembered, and deleted when you open another thread.", "临时对话：不会被记住，打开其他会话时即被删除。"],
  leftTemporaryNote: ["Temporary: not remembered, but kept until you delete it.", "临时对话：不会被记住，但在你删除前会一直保留。"],

  memory: ["Memory", "记忆"],
  memoryNote: [
    "What has been noted about you from your messages. A correction counts for more than anything said before it.",
    "这些是从你的消息中记下的信息。你的更正优先于此前说过的一切。",
  ],
  noFacts: [
    "Nothing is noted. Facts are noted and used only if the server runs with --scope user --entities.",
    "还没有记下任何信息。服务器以 --scope user --entities 启动时，才会记录并使用这些信息。",
  ],
  correct: ["Correct", "更正"],
  corrected: ["Set by you", "由你设定"],
  onlyNamed: ["mentioned", "提到过"],
  addFact: ["Add a fact", "添加信息"],
  attribute: ["What it is about, such as “home”", "关于什么（如“居住地”）"],
  value: ["The fact", "内容"],
  reallyDeleteFact: ["Delete this fact?", "删除这条信息？"],
  deleteFactNote: [
    "The message that it came from stays, and can still be recalled. To erase that too, forget it.",
    "它所出自的消息仍会保留，也仍可能被召回。如需一并抹除，请遗忘那条消息。",
  ],

  import: ["Import conversations", "导入对话"],
  importShort: ["Import", "导入"],
  importNote: [
    "Choose or drop an export from ChatGPT, Claude, unfray or another product. A zip file need not be unpacked.",
    "选择或拖入 ChatGPT、Claude、unfray 等产品的导出文件，压缩包无需解压。",
  ],
  chooseFile: ["Choose a file", "选择文件"],
  importOrAttach: ["Import as conversations?", "作为对话导入？"],
  attachInstead: ["Attach to the message", "作为附件"],
  importing: ["Importing…", "正在导入…"],
  imported: ["Conversations: {} new, {} with new messages, {} unchanged.", "新增 {} 个对话，更新 {} 个，{} 个没有变化。"],
  leftOut: ["What was left out", "未导入的内容（英文）"],
  openImported: ["Open the first", "打开第一个"],
  exportTooLarge: ["This file is larger than the limit of {}.", "文件超过了 {} 的上限。"],

  "new.agent": ["New chat", "新对话"],
  "new.roleplay": ["New role-play", "新角色扮演"],
  "new.writer": ["New book", "新书"],
  "hello.agent": ["What shall we talk about?", "想聊点什么？"],
  "hello.roleplay": ["Set two agents a task", "给两个智能体一个任务"],
  "hello.writer": ["Order a tutorial or a novel", "写一部教程或小说"],
  "about.agent": [
    "Beside each answer you can see what the model was given: the summary, the recalled turns and the recent ones.",
    "每条回答旁都能看到模型收到了什么：摘要、召回的内容和最近的对话。",
  ],
  "about.roleplay": [
    "One instructs, the other delivers, and a referee keeps both to their roles.",
    "一方下指令，一方给方案，裁判确保双方各守其职。",
  ],
  "about.writer": ["The outline comes first, and then fills up section by section.", "先列大纲，再逐节写完。"],
  "first.agent": ["Write a message", "输入消息"],
  "first.roleplay": ["Describe the task", "描述任务"],
  "first.writer": ["What is the book about?", "这本书写什么？"],
  "later.agent": ["Write a message", "输入消息"],
  "later.roleplay": ["Give an instruction", "亲自下一条指令"],
  "later.writer": ["Say what to change", "说说要写什么、改什么"],

  human: ["You", "你"],
  ai: ["Assistant", "助手"],
  system: ["System", "系统"],
  tool: ["Tool", "工具"],
  reasoning: ["Reasoning", "思考过程"],
  arguments: ["Arguments", "参数"],
  result: ["Result", "结果"],
  "call.waiting": ["no result yet", "尚无结果"],
  "call.running": ["running…", "运行中…"],
  "call.paused": ["waits for you", "等待你的决定"],
  "call.unknown": ["outcome unknown", "结果未知"],
  "call.not_run": ["not run", "未运行"],
  "call.rejected": ["rejected", "已拒绝"],
  "call.edited": ["edited", "已修改"],
  "call.success": ["done", "已完成"],
  "call.error": ["did not succeed", "未成功"],
  interrupted: ["Stopped before its end", "已中途停止"],
  unknownNote: [
    "It was cut off, and may or may not have taken effect. Check before it runs again.",
    "它在中途被打断，可能已经生效，也可能没有。再次运行前请先核实。",
  ],
  editedArguments: ["Arguments, as you changed them", "参数（经你修改）"],
  askedArguments: ["What the model had asked for", "模型原本给出的参数"],
  unsaved: ["These words were not saved, and the model will not see them.", "这些文字未被保存，模型也不会看到。"],
  lacksStart: ["The beginning of this answer will appear when it is finished.", "这条回答的开头将在完成后显示。"],
  "withheld.media": ["The provider refused the attachment, so the model has not seen it.", "附件被服务商拒绝，模型没有看到它。"],
  "withheld.message": ["The provider refused this message, so the model no longer sees it.", "这条消息被服务商拒绝，模型不会再看到它。"],
  "withheld.result": ["The provider refused this result, so the model does not see all of it.", "这个结果被服务商拒绝，模型看不到它的全部内容。"],
  noText: ["no text could be read", "未能读出文字"],
  image: ["Image", "图片"],
  audio: ["Audio", "音频"],
  video: ["Video", "视频"],
  file: ["File", "文件"],

  saw: ["What the model saw", "模型看到了什么"],
  tokens: ["{} tokens", "{} tokens"],
  recalledCount: ["{} recalled", "召回 {} 条"],
  "part.system": ["System", "系统提示"],
  "part.tools": ["Tools", "工具"],
  "part.summary": ["Summary", "摘要"],
  "part.entities": ["Entities", "实体"],
  "part.recalled": ["Recalled", "召回"],
  "part.recent": ["Recent", "最近"],
  estimate: ["Estimated {} tokens of a budget of {}.", "估计 {} tokens，预算 {}。"],
  reported: [" The provider counted {}.", "服务商计为 {}。"],
  window: [" Messages in the window: {}; before it: {}.", "窗口内有 {} 条消息，窗口之前有 {} 条。"],
  recalled: ["Recalled turns", "召回的内容"],
  elsewhere: ["Recalled from other threads", "从其他会话召回的内容"],
  shortened: ["Shortened to fit", "因过长而缩短"],

  approval: ["Run {}?", "运行 {}？"],
  review: ["This text waits for your review", "这段文字等待你审核"],
  instruction: ["Your instruction", "你的指令"],
  choice: ["Choose a reply", "选择一个回复"],
  question: ["The run waits for your answer", "运行正在等待你的回答"],
  approve: ["Approve", "批准"],
  reject: ["Reject", "拒绝"],
  reason: ["Reason, if you reject", "拒绝的理由（可不填）"],
  choose: ["Choose {}", "选择 {}"],
  pass: ["Let the model go on", "让模型继续"],
  notJson: ["The arguments must be a JSON object.", "参数必须是 JSON 对象。"],

  user_role_name: ["Who instructs", "下指令的角色"],
  assistant_role_name: ["Who delivers", "给方案的角色"],
  client: ["client", "委托人"],
  specialist: ["specialist", "专家"],
  "side.user": ["instructs", "下指令"],
  "side.assistant": ["delivers", "给方案"],
  task: ["Task", "任务"],
  referee: ["Referee", "裁判"],
  deliverable: ["Deliverable", "成果"],
  rounds: [" Rounds: {}.", "共 {} 轮。"],
  "fault.role_flip": ["took the other's role", "角色颠倒"],
  "fault.echo": ["repeated the other", "复述对方"],
  "fault.empty_promise": ["promised and did nothing", "只承诺，未行动"],
  "fault.no_instruction": ["gave no instruction", "没有给出指令"],
  "fault.loop": ["went round in circles", "原地打转"],


  "end.task_done": ["The task is done.", "任务已完成。"],
  "end.playStopped": ["The play was stopped.", "对话已停止。"],
  "end.max_rounds": ["The limit of rounds was reached.", "已达到轮数上限。"],
  "end.max_steps": ["The limit of tool rounds was reached.", "已达到工具调用轮数上限。"],
  "end.max_tokens": ["The limit of tokens was reached.", "已达到 token 上限。"],
  "end.length": ["The provider cut the answer off at its length limit.", "回答达到长度上限，被服务商截断。"],
  "end.content_filter": ["The provider's filter cut the answer off.", "回答被服务商的内容过滤截断。"],
  "end.incomplete": [
    "The answer may be incomplete: the provider did not say that it was finished.",
    "回答可能不完整：服务商没有确认它已正常结束。",
  ],
  "end.empty_reply": ["The model gave only empty replies.", "模型只给出了空回复。"],
  "end.invalid_format": ["No answer had the required format.", "没有符合格式要求的回答。"],
  "end.loop": ["It kept repeating itself, and was stopped.", "因不断重复而停止。"],
  "end.rejected": ["Rejected.", "已拒绝。"],
  "end.fault": ["The referee ended the play: a speaker again {}.", "裁判终止了对话：再次{}。"],
};

export const chinese = /^zh\b/i.test(navigator.language);
export const language = chinese ? navigator.language : "en";
export const addWords = (prefix, more) => Object.keys(more).forEach((key) => (WORDS[`${prefix}.${key}`] = more[key]));
export const known = (key) => Object.hasOwn(WORDS, key);

/** A phrase, with each `{}` filled in turn. A key with no phrase is shown as it is. */
export function t(key, ...values) {
  const shown = values.map((value) => (typeof value === "number" ? value.toLocaleString(language) : value));
  return known(key) ? WORDS[key][+chinese].replaceAll("{}", () => shown.shift()) : String(key);
}

export const megabytes = (bytes) => `${(bytes / 1e6).toLocaleString(language, { maximumSignificantDigits: 3 })} MB`;

const midnight = (date) => new Date(date).setHours(0, 0, 0, 0);
const daysAgo = (date) => Math.round((midnight(Date.now()) - midnight(date)) / 86_400_000);

const formats = new Map(); // making one takes longer than drawing a message

function formatted(iso, options) {
  const key = JSON.stringify(options);
  if (!formats.has(key)) formats.set(key, new Intl.DateTimeFormat(language, options));
  return formats.get(key).format(new Date(iso));
}

const CLOCK = { hour: "numeric", minute: "2-digit" };

function dayOf(iso) {
  const isThisYear = new Date(iso).getFullYear() === new Date().getFullYear();
  return { year: isThisYear ? undefined : "numeric", month: "short", day: "numeric" };
}

/** The time of day for today, and else the date. */
export const when = (iso) => formatted(iso, daysAgo(iso) ? dayOf(iso) : CLOCK);

/** The time of day, with the date unless that is today. */
export function timeNode(iso) {
  const title = formatted(iso, { dateStyle: "full", timeStyle: "medium" });
  return h("time", { datetime: iso, title }, formatted(iso, daysAgo(iso) ? { ...dayOf(iso), ...CLOCK } : CLOCK));
}

/** The heading under which a thread of this date is listed. */
export function periodOf(iso) {
  const days = daysAgo(iso);
  if (days <= 1) return t(days === 1 ? "yesterday" : "today");
  return days <= 30 ? t("lastDays", days <= 7 ? 7 : 30) : formatted(iso, { year: "numeric", month: "long" });
}
