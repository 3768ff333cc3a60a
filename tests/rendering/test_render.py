"""What is shown is what was said."""

import random
import re
from html import escape

import pytest

from unfray.rendering.render import render


def html(nodes):
    """Short: a formula is its source in ⟦ ⟧, and only a link has an attribute."""
    parts = []
    for node in nodes:
        if isinstance(node, str):
            parts.append(escape(node, quote=False))
            continue
        tag, attributes, *children = node
        if "formula" in attributes.get("class", "") and "title" in attributes:
            parts.append(f"⟦{attributes['title']}⟧")
        else:
            href = f" {attributes['href']}" if "href" in attributes else ""
            parts.append(f"<{tag}>" if tag in ("br", "hr") else f"<{tag}{href}>{html(children)}</{tag}>")
    return "".join(parts)


def shown(text):
    return html(render(text)["nodes"])


def elements(nodes):
    for node in nodes:
        if not isinstance(node, str):
            yield node
            yield from elements(node[2:])


def words(nodes):
    return "".join(node if isinstance(node, str) else words(node[2:]) for node in nodes)


def found(text, tag):
    return [node for node in elements(render(text)["nodes"]) if node[0] == tag]


@pytest.mark.parametrize(
    "text",
    [
        "(2+3)*4*(5+6) and 2*3*4 and a * b * c",
        "体积是长*宽*高",
        "COUNT(*) 和 SUM(*)",
        "x**2 + y**2 = (a+b)**2 - 2**n",
        "f(*args, **kwargs) and g(*a, **b)",
        "*.py, *.js and src/**/a/**/*.ts",
        "0 */5 * * * and '*' or '*' /* note */",
        "电话 138****1234 和 139****5678，张**，李**。",
        "__init__, __name__ == '__main__', snake_case_name, _private and ____",
        r"C:\Users\_me\.ssh\*.pub and \\server\share\$Recycle.Bin and D:\用户\#1\ and ..\_a",
        r"\{a\} and a \\ b and \d+\.\d+ and \n",
        "$5 and $10",
        "from $5-$10, or US$5 to US$7.50",
        "原价$100，现价$80。5$和10$",
        "It is $ 5 or $ 10, or 5 $ or 10 $.",
        "$HOME/$USER and $PATH:$HOME and ${a}_${b} and $(pwd)/$(date)",
        "cheap ($) or dear ($), cheap ($$) or dear ($$), $$ to $$$",
        "<img src=x onerror=alert(1)> <b>b</b> &lt; &amp; <br>",
        "[run](javascript:alert(1)) a[i](x) ![x](data:image/png;base64,AA) <mailto:a@b.c>",
        "[1]: 来源",
        "3~5天，6~8天",
        ">= 5",
        ">5% of them",
        ">>> print(1)",
        "* * * * *",
        "* */2 * * 1-5 backup.sh",
        "It costs $5 (about 4$)",
    ],
)
def test_bare_text_is_unchanged(text):
    assert shown(text) == f"<p>{escape(text, quote=False)}</p>"


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("**注意：**这里", "<strong>注意：</strong>这里"),
        ("这是**“重点”**吗，共**3**个", "这是<strong>“重点”</strong>吗，共<strong>3</strong>个"),
        ("用Python**很好**和**（甲）**", "用Python<strong>很好</strong>和<strong>（甲）</strong>"),
        ("**a**/**b** **S**olid **x**2**", "<strong>a</strong>/<strong>b</strong> <strong>S</strong>olid <strong>x**2"),
        ("*a*, _b_, (*c*) ***d*** ~~e~~", "<em>a</em>, <em>b</em>, (<em>c</em>) <em><strong>d</strong></em> <del>e"),
        ("**长*宽*高**", "<strong>长*宽*高</strong>"),
        ("**$5** or **$10**", "<strong>$5</strong> or <strong>$10</strong>"),
        (r"**C:\temp\** \*a\* \$5 a\_b", r"<strong>C:\temp\</strong> *a* $5 a_b"),
        ("one\ntwo \\\nthree", "one<br>two \\<br>three"),
        ("a\n=\nb\n---", "<p>a<br>=<br>b</p><hr>"),
        (r"see \[1\] and \[a-z\]", "see [1] and [a-z]"),
        (">> a\n\n- >5", "<blockquote><blockquote><p>a</p></blockquote></blockquote><ul><li><p>&gt;5"),
        ("`$a$ **b**`", "<code>$a$ **b**</code>"),
        ("![cat](https://a.example/c.png)", "<image https://a.example/c.png>cat</image>"),
    ],
)
def test_marks(text, wanted):
    assert wanted in shown(text)


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("见 https://a.example/wiki/北京。然后", "https://a.example/wiki/北京"),
        ("见：https://a.example/wiki/C语言，然后", "https://a.example/wiki/C语言"),
        ("（https://a.example/?q=茶&n=1）", "https://a.example/?q=茶&n=1"),
        ("访问https://a.example/docs了解更多", "https://a.example/docs"),
        ("访问 https://a.example获取", "https://a.example"),
        ("(see https://a.example/a_(b)_c.)", "https://a.example/a_(b)_c"),
        ("**https://a.example/__init__.py**", "https://a.example/__init__.py"),
        ("[北京](https://a.example/北京)。", "北京"),
        ("[https://a.example](https://a.example)", "https://a.example"),
        ("<https://a.example/%20a>", "https://a.example/%20a"),
    ],
)
def test_a_link_ends_where_its_address_does(text, label):
    ((_, attributes, shown_label),) = found(text, "a")
    assert shown_label == label
    assert attributes["href"].startswith("https://a.example") and attributes["href"].isascii()


@pytest.mark.parametrize(
    "formula",
    [
        "$x$",
        "$ x^2 $",
        "$|x|$",
        "$a*b*c$",
        "$长*宽$",
        r"$\{1, 2\}$",
        r"$\$5$",
        r"\(a_1 + b_1\)",
        r"\[x^2\]",
        "$$\ny = x^2\n- 3x\n+ 2\n$$",
        "$$y = x^2\n- 3x$$",
        "$$\na\n\n=\n\n1. + b\n$$",
        "\\[\nx\n- 3x\n> 2\n\\]",
        "\\begin{align}\na &= b \\\\\n- c &= d\n\\end{align}",
        r"$$\begin{split} \gcd(a, b) &= \sum_{\substack{i \\ j}} \boxed{\text{答案}} \end{split}$$",
    ],
)
@pytest.mark.parametrize("around", ["{}", "Before\n{}\nafter", "1. item\n   {}\n2. next", "> {}"])
def test_a_formula_is_read_whole(formula, around):
    indent = {"1": "   ", ">": "> "}.get(around[0], "")
    assert f"⟦{formula}⟧" in shown(around.format(formula.replace("\n", "\n" + indent)))


def test_formulas_within_a_sentence():
    assert shown("花了$5，而$x$是$2y$。The $n$th") == "<p>花了$5，而⟦$x$⟧是⟦$2y$⟧。The ⟦$n$⟧th</p>"
    assert shown("即：$$\na\n- b\n$$ 完") == "<p>即：⟦$$\na\n- b\n$$⟧ 完</p>"
    assert len(found("- Cafe: $$\n- Bistro: $$", "li")) == 2
    assert shown("$$\na\n- b") == "<p><span>$$\na\n- b</span></p>"


@pytest.mark.parametrize(
    ("tex", "signs", "rows"),
    [
        ("x\n- 3x\n+ 2", "x−3x+2", 0),
        (r"\{a\}", "{a}", 0),
        ("50% + 1", "50%+1", 0),
        (r"a \\ b", "ab", 2),
        (r"a &= b \\ &= c", "a=b=c", 2),
        (r"\begin{align} a \\ b \tag{7} \end{align}", "ab(7)", 2),
        (r"\text{<script>}", "<script>", 0),
    ],
)
def test_a_formula_keeps_its_signs_and_lines(tex, signs, rows):
    assert words(found(f"$${tex}$$", "math")) == signs
    assert len(found(f"$${tex}$$", "mtr")) == rows


@pytest.mark.parametrize(
    "tex",
    [
        r"\unknown{x}",
        r"\frac{1}",
        r"\boxed{a \\ b}",
        r"\href{javascript:alert(1)}{x}",
        r"\style{position:fixed}{x}",
        r'\color{red" onclick="alert(1)}x',
        r"\def\a#1{\a{#1#1}}\a x",
        pytest.param(r"\sqrt" * 900 + " x", id="deep"),
        pytest.param("x+" * 5000, id="long"),
    ],
)
def test_a_formula_that_cannot_be_converted_is_its_source(tex):
    assert render(f"$${tex}$$")["nodes"] == [["p", {}, ["span", {"class": "formula block source"}, f"$${tex}$$"]]]


def test_a_formula_has_no_ids_or_links():
    nodes = render(r"$$\begin{align}a\tag{1}\label{log}\end{align}$$ $\eqref{log}$")["nodes"]
    assert [node for node in elements(nodes) if node[0] == "a" or {"id", "href"} & set(node[1])] == []


@pytest.mark.parametrize(
    ("row", "cells"),
    [
        ("| $|x|$ | b |", "<td>⟦$|x|$⟧</td><td>b</td>"),
        (r"| $\|x\|$ | \(P(a|b)\) |", r"<td>⟦$\|x\|$⟧</td><td>⟦\(P(a|b)\)⟧</td>"),
        (r"| `a|b` | `c\|d` e\|f |", "<td><code>a|b</code></td><td><code>c|d</code> e|f</td>"),
        ("|$a|b$|", "<td>$a</td><td>b$</td>"),
        ("| $5 | $10 |", "<td>$5</td><td>$10</td>"),
        ("| a | b | c |", "<td>a</td><td>b | c</td>"),
        ("| a<br>b |", "<td>a<br>b</td><td></td>"),
    ],
)
def test_a_table_loses_no_cell(row, cells):
    wanted = f"<th>⟦$|y|$⟧</th><th>b</th></tr></thead><tbody><tr>{cells}</tr></tbody></table><p>after</p>"
    assert shown(f"| $|y|$ | b |\n|---|--:|\n{row}\nafter").endswith(wanted)


def test_items_keep_their_numbers():
    assert [item[1]["value"] for item in found("3. a\n4. b\n\n9. c\n\ntext\n\n10. d", "li")] == ["3", "4", "9", "10"]


@pytest.mark.parametrize("language", ["python", "C", "console", "robotframework", "raw", "no-such", ""])
def test_code_is_unchanged_by_its_colours(language):
    code = '\n\tif a \\| b: return "<b>中" # $x$\n| a | b | c\n|-|\n| a | b | c\n'
    (block,) = found(f"```{language}\n{code}\n```", "codeblock")
    assert words([block]) == code
    assert (["span", {"class": "token-keyword"}, "if"] in block) == (language in ("python", "C"))


@pytest.mark.parametrize("piece", [">", "- ", "1. ", "[", "![", "*a ", "**a ", "`", "$", "\\(", "\\begin{a}", "|"])
def test_deep_nesting_loses_nothing(piece):
    nodes = render(piece * 2000 + "middle" + " a*" * 2000)["nodes"]
    assert "middle" in words(nodes) + nodes[0][1].get("label", "")


PIECES = [
    *("text", "a **b", "c** d", "# h", "---", "", "", "", "  ", "- a", "  - b", "* c", "1. a", "2. b", "   more"),
    *("> q", "> - r", "```py", "```", "   ```", "    code", "| a | b |", "|-|-|", "| a | b |\n|-|-|", "| $|x|$ | 😀 |"),
    *("$$", "so $$", "+ x", "\\[", "\\]", "- $$", "  $$", ">= 1", "* * * * *"),
]


@pytest.mark.parametrize("seed", range(300))
def test_a_text_rendered_in_steps_is_the_same_as_rendered_whole(seed):
    chance = random.Random(seed)
    text = chance.choice(["\n", "\n", "\r\n"]).join(chance.choices(PIECES, k=30))
    blocks, final, kept, rest = [], 0, 0, ""
    for piece in re.findall(rf"(?s).{{1,{chance.randint(1, 12)}}}", text):
        answer = render(rest + piece)
        nodes, rest = answer["nodes"], answer["rest"]
        if kept:
            old, new = (block[-1] if block[0] == "table" else block for block in (blocks[final], nodes[0]))
            old[2 + kept :] = new[2:]
            nodes[0] = blocks[final]
        blocks[final:] = nodes
        final, kept = final + answer["blocks"], answer["items"] + (0 if answer["blocks"] else kept)
    assert blocks == render(text)["nodes"]
