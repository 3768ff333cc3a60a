"""Chinese words for time. The text is in simplified characters. The first rule that matches counts."""

import re

from unfray.periods import pieces as p
from unfray.periods.pieces import Pieces, Rules
from unfray.periods.units import DAY, HALF_YEAR, HOUR, MINUTE, MONTH, QUARTER, WEEK, YEAR

SIMPLIFIED = str.maketrans(
    "個週禮這兩幾號過來後從間時節聖誕慶國勞動兒婦萬當現與鐘頭裡線樓陽紀齡陣",
    "个周礼这两几号过来后从间时节圣诞庆国劳动儿妇万当现与钟头里线楼阳纪龄阵",
)
DIGITS = str.maketrans("〇零一二两三四五六七八九", "001223456789")
UNITS = {"分钟": MINUTE, "小时": HOUR, "钟头": HOUR, "天": DAY, "日": DAY, "周": WEEK, "星期": WEEK, "礼拜": WEEK}
UNITS |= {"月": MONTH, "季度": QUARTER, "年": YEAR}
SHIFTS = {"大前": -3, "前": -2, "昨": -1, "去": -1, "今": 0, "本": 0, "这": 0, "明": 1, "后": 2}
DAYTIMES = {"凌晨": (0, 6), "早上": p.MORNING, "早晨": p.MORNING, "上午": p.MORNING, "中午": p.NOON}
DAYTIMES |= {"下午": p.AFTERNOON, "傍晚": p.EVENING, "晚上": p.NIGHT, "夜里": p.NIGHT}
PARTS = {"初": p.EARLY, "上": p.EARLY, "中": p.MIDDLE, "下": p.LATE, "底": p.LATE, "末": p.LATE}
HOLIDAYS = {"元旦": (1, 1), "情人节": (2, 14), "妇女节": (3, 8), "劳动节": (5, 1, 5), "五一": (5, 1, 5)}
HOLIDAYS |= {"儿童节": (6, 1), "教师节": (9, 10), "国庆": (10, 1, 7), "万圣节": (10, 31), "双十一": (11, 11)}
HOLIDAYS |= {"平安夜": (12, 24), "圣诞": (12, 25), "清明": (4, 4, 6)}
# The lunar month and day, and the days before and after it that belong to the festival
FESTIVALS = {"春节": (1, 1, 1, 6), "过年": (1, 1, 1, 6), "除夕": (1, 1, 1, -1), "大年三十": (1, 1, 1, -1)}
FESTIVALS |= {"大年初一": (1, 1, 0, 0), "元宵": (1, 15, 0, 0), "端午": (5, 5, 1, 1), "七夕": (7, 7, 0, 0)}
FESTIVALS |= {"中秋": (8, 15, 1, 1), "重阳": (9, 9, 0, 0)}

START = r"(?<![\d.十百])"  # not inside a number
NUMBER = r"(?:\d\d?|[一二三四五六七八九十]{1,3})"
NUMBERS = rf"({NUMBER}(?: ?[-~到至] ?{NUMBER})?) ?"
AMOUNT = r"((?:\d{1,4}(?:[-~到至.]\d\d?)?|[一二两三四五六七八九十百零几半]{1,5}) ?[个多半来]{0,2}) ?"
UNIT = f"({'|'.join(UNITS)})"
ORDINAL = f"(第{NUMBER}|最后一)"
A_WEEK = "(?:周|星期|礼拜)"
WEEKDAY = "([一二三四五六1-7日天末])(?![\\d个次])(?<!一(?=[起直共些样般定天]))(?<!天(?=[气天]))(?<!日(?=[程记常]))"


def number(word: str) -> int:
    """Such as 25, 二十五 or 二〇二五."""
    word = word.translate(DIGITS)
    hundreds, _, word = word.rpartition("百")
    tens, has_tens, ones = word.rpartition("十")
    return 100 * int(hundreds or 0) + (10 * int(tens or 1) if has_tens else 0) + int(ones or 0)


def numbers(words: str) -> list[int]:
    return [number(word.strip()) for word in re.split("[-~到至]", words)]


def ordinal(word: str) -> int:
    return -1 if word == "最后一" else number(word.removeprefix("第"))


def amount(words: str) -> tuple[float, float]:
    """The least and the most that is meant by 三, 两三, 十几, 半, 一个半 or 两个多."""
    count = words.rstrip(" 个多半来")
    if "几" in count:
        return number(count.replace("几", "二")), number(count.replace("几", "九" if count[1:] else "六"))
    if pair := re.search("[一二两三四五六七八九]{2}", count):
        least, most = (float(number(count.replace(pair[0], digit))) for digit in pair[0])
    elif "." in count or not count:
        least = most = float(count or 0)
    else:
        least, most = numbers(count)[0], numbers(count)[-1]
    if "半" in words:
        least, most = least + 0.5, most + 0.5
    if "多" in words:
        most += 9 if most % 10 == 0 else min(most, 1)
    return min(least, most), max(least, most)


def ago(count: str, unit: str, more: str) -> Pieces:
    return p.ago(*amount(count + more), UNITS[unit])


def past(count: str, unit: str) -> Pieces:
    return p.past(3 if count + unit == "两天" else amount(count)[1], UNITS[unit])  # 前两天 is "the other day"


def weekday(name: str) -> Pieces:
    return p.weekday(6, 7) if name == "末" else p.weekday(7 if name in "日天" else number(name))


def shifted(words: str, unit: str, day: str = "") -> Pieces:
    return p.current(UNITS[unit], words.count("下") - words.count("上")) + (weekday(day) if day else [])


def holiday(name: str) -> Pieces:
    month, *days = HOLIDAYS[name]
    return p.month(month) + p.day(*days)


RULES: Rules = {
    # Habits, and words that only share a character with a time
    f"(?:每个?|[一某那哪]个){A_WEEK}[一二三四五六日天末]|每年的?(?:[春夏秋冬].|.节|年?[初底])": p.nothing,
    f"(?:每个?[年月]|[农阴]历|闰)的? ?{NUMBER} ?[月日号](?:{NUMBER}[日号])?": p.nothing,
    "[目以之提此当眼]前(?=[天年晚])|从前(?=[天年](?!.{0,6}[到开起]))|[然以之最]后(?=[天年])|如今": p.nothing,
    "[马晚早线网加以]上(?=[周月星礼])|[过失]去(?=年)|[过前]年(?=[级龄轻纪])|[说证聪文]明|[日成版基]本": p.nothing,
    "一[月日](?=[一两二三几][次回度趟结餐])": p.nothing,
    # Counted from now
    rf"{START}(?!{NUMBER} ?[月日]|\d{{4}} ?年){AMOUNT}{UNIT}([多半]?)[之以]?前": ago,  # 3月前 is "before March"
    f"(?:最近|过去|近|这|前(?=[两几]))的? ?{AMOUNT}{UNIT}": past,
    f"(上{{1,3}}|下{{1,3}}|这|本)一?个?(周|星期|礼拜){WEEKDAY}": shifted,
    "(上{1,3}|下{1,3}|这|本)一?个?(周|星期|礼拜|月|季度)(?![饼亮球期围边])": shifted,
    "(大前|[前昨今明后])(?:天|(?<!前)日)": lambda word: p.current(DAY, SHIFTS[word]),
    "([前昨今明])([早晨晚夜])": lambda word, time: (
        p.current(DAY, SHIFTS[word]) + p.daytime(*(p.MORNING if time in "早晨" else p.NIGHT))
    ),
    "([前去])年的?(?:今天|这个?时候|同期)": lambda word: p.this_time(-SHIFTS[word]),
    "前(?:些天|些日子|一?阵子|段时间)": lambda: p.past(1, MONTH),
    "(大前|[前去今本明后])年": lambda word: p.current(YEAR, SHIFTS[word]),
    # Dates
    rf"{START}((?:19|20)\d\d|[一二][九〇零][〇零一二三四五六七八九]{{2}}) ?年度?": lambda year: p.year(number(year)),
    rf"{START}(\d\d) ?年(?= ?{NUMBER} ?月)": lambda year: p.short_year(int(year)),
    rf"{START}(\d\d?)[./](\d\d?) ?[日号](?![线楼])": lambda month, day: p.month(int(month)) + p.day(int(day)),
    rf"{START}{NUMBERS}月份?(?![饼亮球薪])": lambda months: p.month(*numbers(months)),
    rf"{START}({NUMBER})(?=[、和]{NUMBER}月)": lambda month: p.month(number(month)),
    rf"{START}{NUMBERS}[日号](?=[那当]天|[我你他她]|[到至]{NUMBER}[日号])": lambda days: p.day(*numbers(days)),
    rf"{START}{NUMBERS}[日号](?![线楼游])": lambda days: p.doubtful(p.day(*numbers(days))),
    r"(?<=月)(\d\d?|[二三]?十[一二三四五六七八九]?)(?=[那我你的，,?。]|$)": lambda day: p.day(number(day)),
    # Names and parts
    f"(?<![一两几四]){A_WEEK}{WEEKDAY}": weekday,
    "第?([一二三四1-4])季度": lambda count: p.nth(QUARTER, number(count), cycle=YEAR),
    f"{ORDINAL}个{A_WEEK}{WEEKDAY}": lambda count, name: p.nth_weekday(ordinal(count), weekday(name)),
    f"那一?个?{A_WEEK}": p.its_week,
    f"{ORDINAL}个?{A_WEEK}": lambda count: p.nth(WEEK, ordinal(count)),
    "([上下])半年": lambda half: p.nth(HALF_YEAR, 1 if half == "上" else 2, cycle=YEAR),
    "([上下])半个?月": lambda half: p.part(0, 0.5, MONTH) if half == "上" else p.part(0.5, 1, MONTH),
    "([春夏秋冬])[天季]": lambda name: p.season("春夏秋冬".index(name)),
    "([上中下])([中下]?)旬": lambda first, last: p.part(PARTS[first][0], PARTS[last or first][1], MONTH),
    "(?<![一两三几半个这])([年月])([初底末]|中(?![国心的]))": lambda unit, name: p.part(*PARTS[name], UNITS[unit]),
    "(?<=[年月])(初(?![中次步一二三])|[底末]|(?<=月)中(?![国心的午奖学文秋间]))": lambda name: p.part(*PARTS[name]),
    f"({'|'.join(DAYTIMES)})": lambda name: p.daytime(*DAYTIMES[name]),
    f"({'|'.join(HOLIDAYS)})(?![路街树])节?": holiday,
    f"(?<![不通经超])({'|'.join(FESTIVALS)})节?": lambda name: p.lunar(*FESTIVALS[name]),
}
