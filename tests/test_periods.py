"""Time expressions. A period is written here as its first and last day, or with hours as its start and stop."""

import random
from datetime import datetime, timedelta

import pytest

from unfray.periods import Period, periods_in, without_periods

NOW = datetime(2025, 6, 12, 15)  # a Thursday
DAY = timedelta(1)


def period(words):
    first, _, last = words.partition("..")
    start, stop = (
        datetime.fromisoformat(each if each[4:5] == "-" else f"2025-{each}") for each in (first, last or first)
    )
    return Period(start, stop if "T" in words else stop + DAY)


MEANINGS = {
    "06-12": "today|今天|今日",
    "06-11": "yesterday|Yesterday's|昨天|on Wednesday|周三",
    "06-10": "the day before yesterday|two days ago|前天|两天前|Tuesday|on Tue|this Tuesday|这周二|本周二",
    "06-09": "3 days ago|大前天|三天前|3 天之前",
    "05-22": "twenty-one days ago|二十一天前",
    "06-11T18..06-12T06": "last night|late last night|昨晚|昨天晚上",
    "06-12T04..06-12T12": "this morning|今早|今天上午",
    "06-11T12..06-11T18": "yesterday afternoon|昨天下午",
    "06-03": "Tuesday last week|last week on Tuesday|上周二|上個禮拜二|上周的周二",
    "06-03 06-10": "last Tuesday",
    "06-05": "last Thursday|上星期四",
    "06-06": "Friday|last Friday|星期五",
    "06-02..06-08": "last week|上周|上个星期|上周一起吃饭",
    "05-26..06-01": "the week before last|上上个星期",
    "06-07..06-08": "last weekend|over the weekend|上周末|上个周末",
    "05-01..05-31": "last month|in May|May 2025|2025-05|上个月|五月份|２０２５ 年 ５ 月|25年5月",
    "05-05": "the 5th of last month|上个月5号|上月五日",
    "01-01..03-31": "last quarter|in Q1|the first quarter of 2025|上个季度|第一季度|1月至3月|January to March",
    "01-01..06-30": "the first half of 2025|上半年",
    "2024-01-01..2024-12-31": "last year|in 2024|去年|2024年|二〇二四年",
    "2023-01-01..2023-12-31": "the year before last|前年",
    "2024-06-01..2024-08-31": "last summer|the summer of 2024|去年夏天",
    "2024-12-01..02-28": "last winter|in the winter|在冬天",
    "2024-11-01..2024-11-30": "November|last November|11月|十一月",
    "2023-03-01..2023-03-31": "two years ago in March|两年前的3月|前年三月",
    "03-01..03-10": "early March|the beginning of March|三月初|3月上旬",
    "01-11..01-20": "mid-January|the middle of January|1月中旬",
    "2024-03-21..2024-03-31": "late March last year|the end of March 2024|去年3月底",
    "05-01..05-07": "the first week of May|5月第一周",
    "05-25..05-31": "the last week of May|5月的最后一周",
    "06-05..06-12": "in the past week|over the last 7 days|最近一周|过去七天",
    "03-13..06-12": "the past three months|过去三个月|近3个月",
    "03-01T00..06-12T15": "since March|from March until now|3月以来|自从三月",
    "03-01..05-31": "between March and May|from March to May|March-May|3-5月|三到五月|3月和5月之间",
    "03-05..03-08": "March 5-8|5 to 8 March|March 5th to the 8th|3月5日到8日|3月5-8号|2025-03-05 to 2025-03-08",
    "2023-11-01..2024-02-29": "November to February 2024|2023年11月到2月",
    "2023-03-01..2023-03-31 2023-05-01..2023-05-31": "March and May 2023|2023年3月和5月|2023年3、5月",
    "03-04": "March 4th|Tuesday, March 4|the 4th of March|3.4号|三月四日",
    "03-04 04-03": "3/4/2025|3.4.2025|3/4/25|on 3/4",
    "03-21": "March twenty-first|the twenty-first of March|March 21,2025|3月21那天|3月21日（周五）",
    "03-03..03-09": "the week of March 5|3月5日那周",
    "05-30": "the last Friday in May|5月最后一个周五",
    "05-10..05-11": "the second weekend of May|5月第二个周末",
    "2024-06-05..2024-06-19": "this time last year|去年这个时候",
    "01-28..02-04": "春节|今年过年",
    "2024-09-16..2024-09-18": "中秋节|去年中秋",
    "2024-02-29": "Feb 29|2月29日",
    "2024-12-25": "Christmas|last Christmas|圣诞节|去年聖誕節",
}


@pytest.mark.parametrize(
    ("text", "meant"), [(text, key) for key, texts in MEANINGS.items() for text in texts.split("|")]
)
def test_an_expression_names_its_periods(text, meant):
    sentence = f"What did we say {text}?" if text.isascii() else f"我{text}说了什么？"
    assert sorted(periods_in(text, NOW)) == sorted(periods_in(sentence, NOW)) == list(map(period, meant.split()))


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        ("a week ago", (6, 8), (2, 12)),
        ("a couple of weeks ago", (13, 21), (7, 30)),
        ("a few days ago", (2, 5), (0, 10)),
        ("two or three months ago", (55, 95), (30, 120)),
        ("a year ago", (300, 430), (100, 700)),
        ("a year and a half ago", (500, 600), (300, 800)),
        ("two and a half weeks ago", (16, 19), (10, 25)),
        ("半个月前", (12, 18), (5, 28)),
        ("两个多月前", (62, 88), (30, 120)),
        ("一年半以前", (500, 600), (300, 800)),
        ("十几天前", (12, 19), (8, 25)),
        ("三四天前", (3, 4), (2, 5)),
        ("前几天", (1, 5), (12,)),
    ],
)
def test_a_rough_distance_is_a_fair_range(text, inside, outside):
    [(start, stop)] = periods_in(text, NOW)
    assert tuple(days for days in inside + outside if start <= NOW - days * DAY < stop) == inside


NO_PERIOD = """
May I ask|this may help|we march on|prices may fall|Sun Microsystems|I sat on Sun chairs|June said so|good morning
3.5|version 1.2.3|v1.2.2024|10.0.0.1|call 555-2019-12|it costs $2020|in 2000 words|add 3/4 cup|on the 5th floor
every Tuesday|my last night in Paris|for three days|the first week of school|the end of the story|Spring Boot
一天|3个月|一月一次|目前天气|以前年轻|每周二|一周三次|5号线|住了三年|如今天气|13812345678|2000元|农历三月
step 2 may fail|50,000 years ago|the week of rest|一年中|四周一片漆黑|每年夏天|通过年审
tomorrow|next Tuesday|next March|this weekend|in 2031|明天|下周二|明年3月|这个周末|下个月5号
Feb 30|2025-13-45|0000-01-01|9999999 days ago|9999 years ago|2月30日|13月|0年|十十十天前|九百九十九个
"""


@pytest.mark.parametrize("text", NO_PERIOD.strip().replace("\n", "|").split("|"))
def test_look_alikes_the_future_and_impossible_dates_name_nothing(text):
    assert periods_in(text, NOW) == []
    assert without_periods(text, NOW) == text


def in_chinese(number):
    tens, ones = divmod(number, 10)
    return ["", "十", "二十", "三十"][tens] + " 一二三四五六七八九"[ones].strip()


def moments(count):
    chance = random.Random(0)
    return [datetime(1990, 1, 1) + timedelta(chance.uniform(0, 20_000)) for _ in range(count)]


def day_of(moment):
    start = datetime(moment.year, moment.month, moment.day)
    return Period(start, start + DAY)


def test_any_date_reads_back_in_each_form():
    for index, date in enumerate(moments(365)):
        year, month, day = date.year, date.month, date.day
        spelled = f"{in_chinese(month)}月{in_chinese(day)}号"
        digits = "".join("〇一二三四五六七八九"[int(digit)] for digit in str(year))
        dated = [f"{date:%Y-%m-%d}", f"{year}/{month}/{day}", f"{date:%B} {day}, {year}", f"{day} {date:%b %Y}"]
        dated += [date.isoformat(), f"{date:%A, %d %B %Y}", f"{year}年{month}月{day}日", f"{digits}年{spelled}"]
        for text in dated:
            assert periods_in(text, date + 20 * index * DAY) == [day_of(date)], text
        for text in f"{date:%B} {day}", f"{day} {date:%b}", f"{month} 月 {day} 日", spelled:
            assert periods_in(text, date + index * DAY) == [day_of(date)], text
        for text in f"{date:%d/%m/%Y}", f"{date:%m/%d/%Y}":
            assert day_of(date) in periods_in(text, date + index * DAY), text


def test_any_day_is_found_by_its_distance_and_its_weekday():
    for index, now in enumerate(moments(300)):
        for text in f"{index} days ago", f"{index}天前":
            assert periods_in(text, now) == [day_of(now - index * DAY)], text
        date = now - index % 7 * DAY
        for text in f"{date:%A}", f"周{'一二三四五六日'[date.weekday()]}":
            assert periods_in(text, now) == [day_of(date)], text
        assert periods_in(f"last {now:%A}", now) == [day_of(now - 7 * DAY)]


def test_any_range_of_days_reads_back():
    for index, first in enumerate(moments(300)):
        last = first + index * DAY
        english = f"from {first:%B} {first.day} to {last:%B} {last.day}"
        for text in english, f"{english}, {last.year}", f"{first.month}月{first.day}日到{last.month}月{last.day}日":
            assert periods_in(text, last + 30 * DAY) == [(day_of(first).start, day_of(last).stop)], text


@pytest.mark.slow
def test_any_mix_of_words_is_read_without_an_error():
    chance = random.Random(0)
    texts = [*"|".join(MEANINGS.values()).split("|"), *NO_PERIOD.split("|")]
    words = [word for text in texts for word in (text.split() if text.isascii() else text)] + texts + ["İ", "\ud800"]
    for _ in range(5000):
        text = chance.choice(["", " "]).join(chance.choices(words, k=chance.randint(1, 6)))
        now = chance.choice([NOW, NOW, NOW, datetime.min, datetime.max])
        assert all(start <= now and start < stop for start, stop in periods_in(text, now)), text
        assert len(without_periods(text, now)) == len(text)


def test_only_what_was_read_is_blanked():
    text = "May I see Last Tuesday's plan for tomorrow? 還有３月5日到8日的照片"
    assert without_periods(text, NOW).split() == ["May", "I", "see", "'s", "plan", "for", "tomorrow?", "還有", "的照片"]


def test_a_long_text_is_read_at_its_ends():
    filler = " so" * 1000
    assert periods_in(f"today{filler} in 2020{filler} yesterday?", NOW) == [period("06-12"), period("06-11")]
    assert periods_in("March 14".rjust(2001) + filler, NOW) == []  # the cut leaves "March 1"
