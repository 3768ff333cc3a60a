"""What authors and models call the parts of an outline, in English and Chinese."""

import re
from typing import Literal

Topic = Literal["title", "cast", "contents", "story", "general", "matter"]

KEYS = {
    "title": "title|heading|chapter[_ ]title|name|标题|题目|书名|名称|章节标题|章节名称?|小节标题|章名|回目",
    "summary": (
        "summary|description|content|plot|synopsis|events|what happens|摘要|简介|概要|梗概|内容|情节|描述|要点|剧情"
        "|(?:主要|核心|本章|内容|情节|剧情)(?:内容|情节|事件|概要|梗概|简介)"
    ),
    "number": r"number|no\.?|#|index|chapter|ch\.?|序号|编号|章节?|章次|章节号|回",
    "chapters": "chapters|sections|directory|outline|contents|toc|章节|目录|大纲|章节列表|章节大纲",
    "sections": "sections|subsections|children|topics|小节|子章节|子目录|知识点",
    "characters": "characters?|cast|人物|角色|主要人物|主要角色|人物设定",
    "name": "name|姓名|名字|名称",
    "description": "description|role|profile|描述|简介|介绍|身份|性格",
    "relations": "relations?|relationships?|关系|人物关系",
    "volume": "volume|part|act|卷|卷名|分卷",
    "volumes": "volumes|parts|acts|卷|分卷|卷列表",
    "numbered": "numbered",
    "background": "background|背景",
}
ROLES = (
    "[男女]?主角|[男女]主人?公?|主人公|[男女]?配角|[男女][配一二]号?|反派(?:人物|角色)?"
    "|protagonists?|antagonists?|villains?|hero|heroine"
)

_OF = (
    "(?:故事|小说|作品|全书|本书|整体|总体|基本|核心|主要|重要|关键|其他|时代|写作|创作|叙事|叙述|内容|剧情|情节"
    "|一句话){0,2}"
)
_THE = (
    "(?:(?:the|main|major|minor|key|core|central|supporting|other|story|book|novel|plot|writing|general|overall) ){0,2}"
)
_TOPICS: dict[Topic, str] = {
    "title": "(?:book |working )?title|书名|标题|题目|小说名称?|作品名称?",
    "cast": (
        f"{_OF}(?:次要|登场|出场)?(?:人物|角色|人设|{ROLES})(?:设定|介绍|简介|小传|列表|档案|表)?"
        f"|{_THE}(?:characters?(?: list| profiles| sketches)?|cast(?: of characters)?|dramatis personae|{ROLES})"
    ),
    "contents": (
        f"{_OF}(?:(?:章节|分章|分卷|各章|详细)?(?:大纲|细纲|目录|提纲)|章纲|正文|章节"
        "|(?:章节|分章|各章)(?:列表|安排|规划|概要|梗概|内容|剧情))"
        f"|{_THE}(?:chapters|(?:table of )?contents|outline"
        "|chapter(?:[- ]by[- ]chapter)?(?: outline| list| breakdown| summaries| plan)?)"
    ),
    # Of a story alone
    "story": (
        f"{_OF}(?:世界观?|梗概|主线|支线|暗线|感情线|伏笔|悬念|冲突|基调|文风|视角|题材|卖点|金手指|势力|人物关系"
        r"|时间线|立意|设定|\w{1,4}(?:设定|体系))(?:设定|设计|介绍|背景)?"
        "|(?:故事|小说|剧情|时代)(?:简介|背景|概要|概述|主题|结构)"
        f"|{_THE}(?:premise|logline|synopsis|blurb|setting|world(?:[- ]?building)?|lore|backstory|magic system|tone"
        "|genre|motifs|plot|subplots?|conflict|stakes|pov|point of view|timeline"
        "|(?:character )?(?:arcs?|relationships))"
    ),
    # The background of a story, but a chapter of a tutorial
    "general": (
        f"{_OF}(?:简介|介绍|概要|概述|背景|主题|主旨|风格|类型|信息|备注|说明|要求|注意事项|字数|篇幅|目标读者|作者"
        "|地点|结构)(?:介绍|思想)?"
        f"|{_THE}(?:background|overview|summary|themes?|style|voice|notes?|audience|length|word count|author"
        "|locations|structure)"
    ),
    # What opens or closes a tutorial
    "matter": (
        r"introduction|conclusions?|appendix(?: \w{1,3})?|references|glossary"
        r"|引言|绪论|导论|总结|结语|附录 ?\w?|参考资料"
    ),
}
_PATTERNS = {topic: re.compile(words) for topic, words in _TOPICS.items()}


def topic_of(label: str) -> Topic | None:
    """What a heading such as "世界观设定" or "Tone and style" is about."""
    if len(label) > 50:
        return None
    label = re.sub(r"[(（][^()（）]{0,20}[)）]$|^\W{1,4}", "", label.lower()).strip()
    for names in ([label], re.split(" and | & |[/、与和及]", label)):
        topics = [next((t for t, words in _PATTERNS.items() if words.fullmatch(name.strip())), None) for name in names]
        if all(topics):
            return topics[0]
    return None
