"""What the sides of a role-play and their helpers are told."""

from unfray.runs import StopReason
from unfray.text import Phrase

DONE = "<TASK_DONE>"

USER = Phrase(
    "You are a {user_role}. You direct a {assistant_role}, who does the work for you.\n\nThe task: {task}\n\n"
    "Give one short, concrete instruction at a time, in this form:\nInstruction: what to do next\n\n"
    "Never do the work yourself, never repeat an instruction, and do not thank or praise. If a solution is wrong, "
    f"say what to change. When the solutions complete the whole task, and not before, reply only {DONE}",
    "你是{user_role}，负责指挥一位{assistant_role}为你干活。\n\n任务：{task}\n\n"
    "每次只给一条简短、具体的指令，格式如下：\n指令：下一步要做什么\n\n"
    "不要自己动手，不要重复指令，不要道谢或夸奖。方案有错就指出该怎么改。"
    f"只有当各个方案已经完成了整个任务，才只回复 {DONE}",
)
ASSISTANT = Phrase(
    "You are a {assistant_role}. A {user_role} directs you, one instruction at a time.\n\nThe task: {task}\n\n"
    "Carry out the latest instruction now, completely, and give the work itself, with any code in full. "
    "Never give instructions, repeat the instruction, or promise work for later. If you cannot do it, say why.",
    "你是{assistant_role}，一位{user_role}会逐条给你下达指令。\n\n任务：{task}\n\n"
    "请立即完整地执行最新的指令，直接给出成果，代码要写全。"
    "不要下达指令，不要复述指令，不要只承诺以后再做。做不到就说明原因。",
)
OPENING = Phrase(
    "I am ready. Give me your first instruction. Write only that one, briefly: I write the solution and any code.",
    "我准备好了，请给出第一条指令。只写这一条指令，要简短，方案和代码由我来写。",
)
PLAN = Phrase("The plan:\n{plan}", "计划：\n{plan}")
TASK = Phrase("The task: {task}", "任务：{task}")
NEXT = Phrase(
    f"If my work so far completes the whole task, reply {DONE}. If not, what is your next instruction? "
    "Write only that one, briefly: I write the solution and any code.",
    f"如果我已经完成了整个任务，请回复 {DONE}。如果还没有，下一条指令是什么？"
    "只写这一条指令，要简短，方案和代码由我来写。",
)

SPECIFY = Phrase(
    "A {assistant_role} is to help a {user_role} with this task: {task}\n\n"
    "That is too vague. Make it specific: choose what goes in, the method, and what comes out. Do not carry it out. "
    "Reply with the task alone, in at most {limit} words.",
    "一位{assistant_role}要帮一位{user_role}完成这个任务：{task}\n\n"
    "这太笼统了，请把它改写得具体：定下输入、方法和产出。不要执行任务。只回复改写后的任务，不超过{limit}字。",
)
SHORTEN = Phrase(
    "Shorten this task to at most {limit} words. Reply with the task alone.\n\n{task}",
    "请把下面的任务缩短到{limit}字以内，只回复任务本身。\n\n{task}",
)
SPLIT = Phrase(
    "Split this task into at most {limit} steps. Reply with a numbered list alone, one short line a step.\n\n{task}",
    "请把下面的任务分成至多{limit}个步骤。只回复编号列表，每步一行，要简短。\n\n{task}",
)
CHOOSE = Phrase(
    "Which option carries out the instruction best? Reply with its number alone.",
    "哪个选项最好地执行了这条指令？只回复它的编号。",
)
DELIVER = Phrase(
    "Draw the solutions above together into {what} of the task's final deliverable. Where they disagree, the later "
    "one holds. Leave out the talk between the two sides. Write no code: it is appended in full.",
    "请把上面的方案整合成这个任务最终成果的{what}。前后不一致时以后面的为准。不要保留双方的对话。不要写代码，代码会完整地附在后面。",
)
WHOLE, PART = Phrase("the text", "正文"), Phrase("one part", "一个部分")
CODE = Phrase("## Code", "## 代码")
REFEREE = Phrase("Referee", "裁判")

_INSTRUCT = Phrase(
    f"Give one new, concrete instruction now, or only {DONE} if the whole task is complete.",
    f"请现在给出一条新的具体指令；如果整个任务已经完成，只回复 {DONE}",
)
_DELIVER_NOW = Phrase(
    "Carry out the last instruction now, and give the work itself.", "请现在就执行上一条指令，直接给出成果。"
)
_FAULTS = {
    StopReason.ROLE_FLIP: Phrase("You took the other side's role.", "你扮演了对方的角色。"),
    StopReason.ECHO: Phrase("You only repeated what the other side said.", "你只是重复了对方的话。"),
    StopReason.EMPTY_PROMISE: Phrase("You promised work but did none.", "你只作了承诺，没有动手。"),
    StopReason.NO_INSTRUCTION: Phrase("That holds no instruction.", "这句话里没有指令。"),
    StopReason.LOOP: Phrase("That brings nothing new.", "这句话没有任何新内容。"),
    StopReason.LENGTH: Phrase("That was cut off for its length. Be briefer.", "你的话太长，被截断了。请说得简短些。"),
    StopReason.INCOMPLETE: Phrase("That broke off. Say it again from its start.", "你的话中断了。请从头再说一遍。"),
    StopReason.CONTENT_FILTER: Phrase(
        "The provider's moderation did not let that pass. Keep within its rules.",
        "这段话没有通过服务商的内容审核。请遵守审核规则。",
    ),
}
TOO_SOON = Phrase(
    f"The other side has not done that work. Give one instruction alone, with no solution and no {DONE}, and wait.",
    f"对方还没有做这项工作。请只给出一条指令，不要写方案，也不要写 {DONE}，然后等对方完成。",
)


def correction(side: str, fault: StopReason, like: str) -> str:
    return f"{_FAULTS[fault].like(like)} {(_INSTRUCT if side == 'user' else _DELIVER_NOW).like(like)}"
