import pytest

from unfray.decoding import decode, encoding_of
from unfray.errors import InputError


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("今天北京的天气怎么样，需要带伞吗 a,b", "utf-16-le"),
        ("今天北京的天气怎么样，需要带伞吗 a,b", "utf-16-be"),
        ("好😀😀", "gb18030"),
        ("a和b", "gb18030"),
        ("這個問題請幫我處理，謝謝。我們下午三點在公司開會", "gb18030"),
        ("這個問題請幫我處理", "big5"),
        ("안녕하세요, 오늘 날씨는 어떻습니까?", "cp949"),
        ("今日の東京の天気はどうですか。", "cp932"),
        ("\x1b[31mfailed\x1b[0m", "utf-8"),
        ("", "utf-8"),
        ("Grüße aus München", "cp1252"),
        ("mais informação", "cp1252"),
        ("Привет, как дела? Сегодня хорошая погода.", "cp1251"),
    ],
)
def test_text_without_a_mark_is_recognised(text, encoding):
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be", "gb18030"])
def test_a_mark_names_the_encoding_and_is_left_out(encoding):
    assert decode("\ufeff謝謝".encode(encoding)) == "謝謝"


def test_one_damaged_character_leaves_the_others_readable():
    assert decode("今天北京的天气怎么样".encode()[:-1]) == "今天北京的天气怎么\ufffd"


def test_damage_within_a_file_does_not_turn_it_into_another_script():
    half = "今天北京的天气怎么样，需要带伞吗？" * 5
    data = half.encode() + b"\xff" + half.encode()
    assert decode(data) is None
    assert decode(data, "utf-8") == f"{half}\ufffd{half}"


def test_the_start_of_a_file_names_a_codec_that_reads_the_rest():
    assert encoding_of(b"plain so far") == "utf-8"
    assert encoding_of(("今天北京的天气怎么样" * 9).encode("gbk")[:-1]) == "gb18030"


@pytest.mark.parametrize("name", ["klingon", "base64", "a\0"])
def test_an_unknown_encoding_is_refused(name):
    with pytest.raises(InputError, match="no encoding"):
        decode(b"", name)


def test_binary_data_is_not_text():
    assert decode(bytes(range(256)) * 4) is None
