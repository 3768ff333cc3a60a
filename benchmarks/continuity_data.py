"""Made-up novels for benchmarks/continuity.py: prose from a small grammar, with details planted in it.

Each language has two wordings, which share no thing, planted sentence or outline sentence. The first was used while
the ranking was developed, and the second only to report.
"""

import json
import lzma
import random
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from recall_data import lifebench

from unfray.messages.marks import text_of
from unfray.text import length


class Wording(NamedTuple):
    """Choices are parted by `|`. A thing is a quality and a noun, so that each of its words is shared with others."""

    qualities: str
    nouns: str
    # The planted text, then `>`, then an outline's sentence that calls for it. `~` marks where a sentence ends.
    details: str


class Language(NamedTuple):
    people: str
    places: str
    clauses: str
    openings: str
    handlings: str  # of a thing, in passing
    events: str  # the rest of an outline
    joints: tuple[str, str]  # between clauses, and after a sentence
    wordings: tuple[Wording, Wording]


ENGLISH = Language(
    "Mara|Tobias|Edith|Corin|Halloran|Ysolde|Fenn|Dagny|Osric|Lettie|Bram|Nerys",
    "harbour|chapel|mill|orchard|market|lighthouse|cellar|ferry|stables|infirmary|quarry|library|bridge|tavern",
    "{a} waited at the {p}|{b} said nothing for a while|the rain came down over the {p}|{a} asked {b} about the debt"
    "|{b} walked back from the {p}|nobody had seen {a} since noon|{a} remembered the winter of the flood"
    "|a dog barked behind the {p}|{b} counted the boats twice|{a} hid a smile|{b} promised to come early"
    "|the wind found every gap in the wall|{a} wrote a few lines and tore them up|{b} had lied before"
    "|{a} gave {b} the last of the bread|someone was mending nets by the {p}|{b} opened the shutters"
    "|{a} needed sleep more than answers|the tide left a line of weed|{b} told {a} an old story"
    "|{a} paid what was owed|{b} looked for a dry place to sit|the fire had burnt low|{a} knew the way by heart"
    "|{b} quarrelled with the carter|{a} carried the {n} upstairs|{b} wanted a {q} one instead|a {n} lay on the bench",
    "|||Toward evening |By then |All the same |Next morning |For once |After supper |Much later |Without warning ",
    "{a} glanced at the {t}|the {t} was still where {b} had seen it|{a} asked who owned the {t}"
    "|{b} picked up the {t} and put it down|there was talk of the {t} at the {p}|{a} had no use for the {t}",
    "{a} quarrels with {b} at the {p}|A storm keeps {a} at the {p}|{b} asks {a} about the debt"
    "|{a} and {b} walk to the {p} at night|News of the flood reaches {b}|{b} is caught in a lie",
    (", and ", ". "),
    (
        Wording(
            "brass|cracked|green|silver|oak|foreign|stolen|painted",
            "key|compass|ledger|lantern|ring|flask|map|whistle",
            "{a} hid the {t} under {d} loose boards>{a} goes back for the {t}"
            "|{a} turned the {t} over~On its back someone had scratched {d} small crosses"
            ">{b} asks {a} what is on the {t}"
            "|The {t} had cost {a} {d} crowns, all borrowed>{a} must repay what was borrowed for the {t}"
            "|{a} swore to give up the {t} within {d} days>The oath about the {t} catches up with {a}",
        ),
        Wording(
            "copper|scorched|blue|ivory|leather|antique|dented|embroidered",
            "locket|spyglass|diary|kettle|glove|dagger|fiddle|purse",
            "It was from a dying aunt that {a} had the {t}, {d} years ago"
            ">{a} at last explains how the {t} was inherited"
            "|{a} wrapped the {t} in sacking~Then it went into the ground, {d} paces from the gate>{a} digs up the {t}"
            "|Inside the {t} {a} discovered {d} grains of poison>What {a} found in the {t} comes to light"
            "|{a} pawned the {t} to a pedlar for {d} shillings>With {b}'s money, {a} tries to redeem the {t}",
        ),
    ),
)
CHINESE = Language(
    "林晚|沈舟|老周|苏青|赵无咎|阿秀|顾长风|陈婆婆|白露|韩九|柳如烟|方远",
    "码头|祠堂|磨坊|后山|集市|渡口|地窖|药铺|马厩|茶馆|书房|石桥|城门|客栈",
    "{a}在{p}等了很久|{b}半天没有说话|雨落在{p}的屋檐上|{a}向{b}问起那笔债|{b}从{p}走了回来"
    "|晌午以后没人见过{a}"
    "|{a}想起发大水的那个冬天|{p}后面有狗在叫|{b}把船数了两遍|{a}藏起了笑意|{b}答应一早就来|风从墙缝里钻进来"
    "|{a}写了几行字又撕掉|{b}以前也说过谎|{a}把最后一块饼给了{b}|有人在{p}补网|{b}推开了窗|{a}只想好好睡一觉"
    "|潮水退下去留下一道水草|{b}给{a}讲了一段旧事|{a}还清了欠的钱|{b}找了块干地方坐下|火已经快灭了|{a}闭着眼也认得路"
    "|{b}同车夫吵了一架|{a}把{n}拿上了楼|{b}想换一个{q}的|长凳上放着{n}",
    "|||傍晚时分，|到那时，|尽管如此，|第二天一早，|这一回，|吃过晚饭，|过了许久，|冷不防地，",
    "{a}看了一眼{t}|{t}还在{b}见过的地方|{a}问{t}是谁的|{b}拿起{t}又放下|{p}有人议论{t}|{a}用不着{t}",
    "{a}在{p}与{b}争吵|暴雨把{a}困在{p}|{b}向{a}追问那笔债|{a}和{b}夜里前往{p}|{b}得知大水的消息|{b}的谎言被揭穿",
    ("，", "。"),
    (
        Wording(
            "黄铜|破旧|青色|白银|檀木|西洋|偷来的|描金",
            "钥匙|罗盘|账本|灯笼|戒指|酒壶|地图|哨子",
            "{a}把{t}藏在{d}块松动的地板底下>{a}回去取{t}"
            "|{a}把{t}翻了过来~背面不知被谁刻了{d}个小十字>{b}问{a}{t}上有什么"
            "|{t}花了{a}{d}两银子，全是借的>{a}必须偿还为{t}借的钱"
            "|{a}发誓{d}天之内交出{t}>关于{t}的誓言让{a}为难",
        ),
        Wording(
            "紫铜|烧焦的|靛蓝|象牙|牛皮|前朝|瘪了的|绣花",
            "坠子|千里镜|日记|水壶|手套|匕首|胡琴|荷包",
            "{t}是{d}年前姑母临终时留给{a}的>{a}终于说出{t}的来历"
            "|{a}用麻布裹好{t}~随后埋进了离大门{d}步远的土里>{a}挖出{t}"
            "|{a}在{t}里面发现了{d}粒毒药>{a}从{t}中找到的东西被人知晓"
            "|{a}把{t}当给货郎，换了{d}吊钱>{a}拿着{b}的钱想赎回{t}",
        ),
    ),
)


class Detail(NamedTuple):
    text: str
    planted: int  # chapters, from 0
    wanted: int


@dataclass
class Novel:
    outline: dict[str, Any]
    chapters: list[str]
    notes: list[dict[str, object]]
    details: list[Detail]


def real_sentences(folder: Path, language: Language) -> list[str]:
    """What people say in LongMemEval, or note in LifeBench. It is no fiction, but it has a real vocabulary."""
    if language is CHINESE:
        texts = [text_of(each) for history in lifebench(folder) for day in history.sessions for each in day]
    else:
        with lzma.open(folder / "longmemeval/longmemeval_s.json.xz") as file:
            sessions = [turns for row in json.load(file)[:20] for turns in row["haystack_sessions"]]
        texts = [turn["content"] for turns in sessions for turn in turns if turn["role"] == "user"]
    said = (each.strip() for text in texts for each in re.split(r"[。！？\n]|[.!?](?:\s|$)", text))
    return [each for each in dict.fromkeys(said) if 8 <= length(each) <= 50 and not re.search(r"[#*`<{|]", each)]


def novel(language: Language, wording: int, seed: int, mentions: int, real: list[str]) -> Novel:
    """100 chapters. Each planted thing has so many other `mentions`, before and after, by anyone of the cast."""
    chance, words = random.Random(seed), language.wordings[wording]
    comma, stop = language.joints
    size, space = (3000, "") if language is CHINESE else (1500, " ")

    def pick(choices: str) -> str:
        return chance.choice(choices.split("|"))

    def fill(template: str, **given: object) -> str:
        a, b = chance.sample(language.people.split("|"), 2)
        values = {"a": a, "b": b, "p": pick(language.places), "q": pick(words.qualities), "n": pick(words.nouns)}
        return template.format(**values | given)

    def sentence(first: str = "") -> str:
        clauses = [first or fill(pick(language.clauses)), fill(pick(language.clauses))]
        text = pick(language.openings) + comma.join(clauses[: chance.choice([1, 2, 2])])
        return text[0].upper() + text[1:]

    def filler() -> str:
        return chance.choice(real) if real and chance.random() < 0.5 else sentence()

    chapters = [_filled(filler, size) for _ in range(100)]
    summaries = [[fill(pick(language.events)) for _ in range(3)] for _ in chapters]
    things = [space.join(pair) for pair in product(words.qualities.split("|"), words.nouns.split("|"))]
    details = []
    for thing, wanted in zip(chance.sample(things, 60), chance.sample(range(20, 100), 60), strict=True):
        a, b = chance.sample(language.people.split("|"), 2)
        text, call = fill(pick(words.details), a=a, b=b, t=thing, d=chance.randrange(11, 99)).split(">")
        details.append(Detail(text.replace("~", stop), chance.randrange(wanted - 5), wanted))
        places = [(chance.randrange(100), sentence(fill(pick(language.handlings), t=thing))) for _ in range(mentions)]
        for number, said in [(details[-1].planted, details[-1].text), *places]:
            chapters[number].insert(chance.randrange(len(chapters[number])), said)
        summaries[wanted].insert(chance.randrange(4), call)
    outline: dict[str, object] = {
        "title": pick(language.places),
        "characters": [{"name": name, "description": sentence()} for name in language.people.split("|")],
        "chapters": [{"title": pick(language.places), "summary": stop.join(said) + stop.strip()} for said in summaries],
    }
    notes: list[dict[str, object]] = [
        {"summary": sentence() + stop + sentence(), "facts": [sentence() for _ in range(4)], "opened": [sentence()]}
        for _ in chapters
    ]
    return Novel(outline, [_paragraphs(said, stop, chance) for said in chapters], notes, details)


def _filled(filler: Callable[[], str], size: int) -> list[str]:
    said: list[str] = []
    while size > 0:
        said.append(filler())
        size -= length(said[-1])
    return said


def _paragraphs(sentences: list[str], stop: str, chance: random.Random) -> str:
    return "".join(each + (stop.strip() + "\n\n" if chance.random() < 0.25 else stop) for each in sentences).strip()
