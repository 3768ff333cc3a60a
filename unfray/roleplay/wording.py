"""The turns of phrase that the referee knows, in English and Chinese."""

import re


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE | re.MULTILINE)


_LABEL = r"^[ \t#*]*(?:{})(?: ?\d+)?[* ]*[:：][* ]*"

INSTRUCTION_LABEL = _any(_LABEL.format("(?:next )?instruction|(?:下一条)?指令"))
SOLUTION_LABEL = _any(_LABEL.format("solution|(?:解决)?方案"))
GIVES_INPUT = _any(
    r"^(?=.*\Z).*?(?:input|输入)[* ]*[:：](?![* ]*(?:none|无)\W*$)",
    r"\b(following|below|this|these)\b|以下|如下|下面|下列|下方|这[段份个些]",
    r"[:：][^\w:：]*\Z",
)
PRESENTS_WORK = _any(r"^(here( is|'s) (the|my) (code|solution|implementation)|以下是.{0,10}(实现|方案))[:：]\s*\Z")
FURNITURE = _any(
    INSTRUCTION_LABEL.pattern,
    SOLUTION_LABEL.pattern,
    r"(?:input|输入)[:：] ?(?:none|无)[.。]?\s*$",
    r"(?:next request|下一个请求)[.。]?\s*\Z",
)
SPEAKS_OF_TOKEN = _any(
    r"\b(say|write|output|reply|send|print|type|use|end|answer|respond|token|wait for)"
    r"( (only|with|just|you|the word))*\W*\Z",
    r"(回复|输出|发送|(?<!小)说|写|口令|等待)[出上你]?[：:“\" ]*$",
    r"\A\W*(when|once|if|until|after|如果|等到?|当)\b|^(如果|等到)",
)
GOES_ON = _any(r"\b(continue|go on|next|another|more|proceed)\b", "继续|下一|再来|接着")

PRAISE = _any(
    r"\b(thanks|thank you|welcome|pleasure|appreciate\w*|grateful|glad|great|excellent|perfect|awesome|amazing)\b",
    r"\b(wonderful|fantastic|brilliant|outstanding|impressive|superb|well done|(good|nice) (job|work)|the best|kind)\b",
    r"\b(keep (it )?up|good ?bye|bye|take care|good luck|likewise|you too|feel free|happy to help)\b",
    "谢|客气|辛苦|[很太真非常]{1,8}(棒|好|赞|厉害|出色|优秀|专业|满意|高兴|开心)|不错|完美|荣幸|过奖|愉快|再见|祝|加油|随时",
)
_ASSENT = _any(
    r"^(ok(ay)?|sure( thing)?|yes|of course|certainly|absolutely|alright|all right|got it|understood|noted|good|nice)$",
    r"^(i (see|agree|understand)|no problem|(looks|sounds) good|(the )?task is (now )?(done|complete[d]?|finished))$",
    r"^(no (further|more) instructions?\b.*|没有(其他|更多|别的)的?指令了?)$",
    "^(好的?|行|嗯+|是的|当然(可以)?|可以|收到|明白了?|知道了|了解|没问题|同意|确认|任务已?经?完成了?)$",
)
AGREES = _any("sure|of course|certainly|will do|好的|没问题")
ASKS = _any(
    r"[?？]|\b(please|needs?|want|should|must|let's|let us|next|now|then|but|instead)\b",
    r"\b(could you|can you|('d|would) (like|love|prefer)|(task|job) is to)\b",
    "希望|实现|设计|优化|完善|测试|分析|一下|任务是|我们来",
    r"\b(wrong\w*|missing|fails?|error|bug|incorrect\w*|too \w+|doesn't|does not|isn't|is not)\b",
    "请|帮|需要|[想还]要|应该|必须|下一步|接下来|然后|现在|继续|但|不过|把|改|加上|添加|增加|补充|写|给出|错|缺少|不对",
)
HANDS_BACK = _any(
    r"^(and |so )?(what do you (think|suggest|say)|(it's |it is )?up to you|you (decide|choose)|either( is fine)?)\W*$",
    r"^(whatever you (think|like|prefer)( is best)?|(they are |they're )?(all|both) (are )?(important|fine))\W*$",
    r"^([你您](觉得|认为|说|看)呢|[你您]来?(决定|定)吧?|[你您]看着办吧?|听[你您]的|随便|都很?(行|可以|重要))\W*$",
)
STATES = _any(
    r"^(i|i'm|i've|it|it's|this|that|that's|these|the|there|we|we're)\b",
    r"^(you are|you're|you have|everything|all|our|your)\b",
    r"^```",
    "^(我|这|那|它|今天|一切|任务|方案|代码|你的|你做|看起来|听起来|目前)|了[。！]?$",
)
SERVES = _any(
    r"\A.{0,40}\b(how (can|may) i (help|assist)|here(?: is|'s) (?:the|my) (solution|code\W*\Z))",
    r"\A.{0,20}(有什么.{0,4}帮[您你]|以下是我的方案)",
)

_WORK = "write|implement|create|develop|design|build|code|draft|complete|finish"
_WORK_ZH = "写|编写|实现|开发|设计|完成|创建|搭建"
ORDERS_WORK = _any(
    rf"(now,? |next,? |first,? )?(please|you (should|must|need to)|i (need|want) you to) ({_WORK})\b",
    rf"your (next )?task is to ({_WORK})\b",
    rf"(现在|接下来|下一步|首先)?[，：]?(请你?|你来|你去|你需要|你应该)先?(帮我|给我)?({_WORK_ZH})",
)
ORDERS_MORE = _any(
    ORDERS_WORK.pattern,
    rf"((now|next|first|then|finally),? )?({_WORK}|add|fix) (an?|the|some|one)\b",
    rf"(现在|接下来|下一步|首先|最后)[，：]?[先再]?({_WORK_ZH}|添加)(一个|一份|一段|一下)",
)
NOTHING = _any(r"(none|n/a|无|暂无)\W*\Z")
PROMISES = _any(
    r"\b(i will|i'll|i shall|i am going to|i'm going to|let me)(?! (need|be |know|not|have to))\b",
    r"\b(working on (it|that|this)|get back to you|(a|one) moment|hold on|right away|shortly|stay tuned)\b",
    "我(们)?(会|将|这就|马上|立即|立刻|现在就|稍后|先去|正在)|稍等|稍候|请等|尽快",
)


OF_THE_WORK = _any(
    rf"\b({_WORK}|do|work|start|get|make|provide|prepare|look|check|handle|take care)",
    r"\b(help|try|add|fix|moment|hold on)",
    f"{_WORK_ZH}|做|处理|准备|开始|提供|帮|稍等|稍候|尽快|马上|这就",
)


def is_courtesy(clause: str) -> bool:
    """Thanks, praise or assent, and nothing else. "Add a great title" is more."""
    if _ASSENT.search(clause):
        return True
    praise = PRAISE.search(clause)
    longest = 70 if clause.isascii() else 20
    if not praise or len(clause) > longest or ASKS.search(clause) or re.search(r"\d|[:：]", clause):
        return False
    is_order = re.match(r"(?i)welcome \w+ |祝贺|祝福", clause)
    return not is_order and (praise.start() == 0 or bool(_OPENS_COURTESY.search(clause)))


_OPENS_COURTESY = _any(
    STATES.pattern,
    r"^(you|my|what an?|such|really|truly|very|so|many|have an?|and|no|looks|sounds|absolutely)\b",
    "^(你|您|不|非常|十分|多|感|也|合作|做得|干得|写得|真|太|很|再次)",
)
