"""A user side that goes on past its instruction, and does the work itself."""

import pytest

from unfray import StopReason, create_roleplay
from unfray.roleplay.referee import first_instruction
from unfray.testing import Reply, ScriptedModel

TASK, DONE = "开发一个交易机器人", "<TASK_DONE>"
CODE = "```python\ndef buy():\n    return 1\n```"

# Granite 3.3 2B's turns, with some lines of their code left out. Both were cut off.
GRANITE = [
    (
        "指令：首先，创建一个Python程序框架，用于接收实时股票数据和交易信号。",
        "```python\nimport pandas as pd\nimport numpy as np\n\nclass StockTradingBot:\n    def __init__(self):\n"
        "        self.data = None\n```\n\n接下来，需要定义一个方法来分析数据并生成交易信号。\n\n"
        "指令：实现一个名为 `generate_signal` 的方法，该方法接受实时股票数据和技术指标（如移动平均线、MACD、RSI等）"
        "作为输入，并返回交易信号（买入/卖出）。\n\n```python\ndef generate_signal(self, data, indicators):\n"
        "    self.signals['sell'] = np.where",
    ),
    (
        "指令：完善 `generate_signal` 方法，添加卖出信号的逻辑，例如当短期移动平均线下穿长期移动平均线时生成卖出信号。",
        "```python\ndef generate_signal(self, data, indicators):\n    short_window = 20\n```\n\n"
        "指令：接下来，实现一个名为 `execute_trade` 的方法，该方法接受交易信号和交易参数（如数量、价格、止损点）"
        "作为输入，并自动执行交易。\n\n```python\ndef execute_trade(self, signal, quantity, price, stop_loss):\n"
        "    if signal == 1:  # 买入信号\n```",
    ),
]


@pytest.mark.parametrize("finish", ["length", "stop"])
def test_granites_instructions_are_played_and_its_own_code_is_kept_unheard(serve, run, store, finish):
    user = serve([*(Reply("\n\n".join(turn), finish=finish) for turn in GRANITE), DONE])
    assistant = serve(["框架：一个类。", "卖出：均线下穿。"])
    models = {"user_model": user.model(), "assistant_model": assistant.model()}
    state = run(create_roleplay(with_task_specify=False, checkpointer=store, **models), TASK)
    assert (state["stop_reason"], state["rounds"]) == (StopReason.TASK_DONE, 2)
    assert [(m.text, m.response_metadata["unheard"]) for m in store.messages("t")[1:5:2]] == GRANITE
    assert "```" not in str(user.requests + assistant.requests)
    assert all(body["messages"][-1]["content"].endswith("由我来写。") for body in user.requests)


@pytest.mark.parametrize(("finish", "fault"), [("content_filter", "content_filter"), ("pause_turn", "incomplete")])
def test_nothing_is_taken_from_a_turn_that_ends_in_another_bad_way(finish, fault):
    user = ScriptedModel([Reply("\n\n".join(GRANITE[0]), finish=finish)] * 2)
    assert create_roleplay(user, with_task_specify=False).invoke(TASK)["stop_reason"] == fault


@pytest.mark.parametrize(
    ("instruction", "rest", "cut_off"),
    [
        ("Instruction: Write buy().", f"Solution:\n{CODE}", False),
        ("Instruction: Write buy().\nInput: None", f"{CODE}\nInstruction: Write sell().", False),
        (f"Instruction: Test buy().\nInput:\n{CODE}", "Solution: assert buy() == 1", False),
        (f"Instruction: Test buy().\nInput:\n{CODE}", "Solution:\n```python\nassert", True),
        (f"Instruction: Fix this code.\n{CODE}", f"{CODE}\nInstruction: Write sell().", False),
        ("Instruction: Write buy().", "Instruction: Write sell().\nInstruction: Wri", True),
        ("Instruction: Write buy().", f"Here is the code:\n{CODE[:-9]}", True),
        ("好的。\n**指令：** 写一句广告语。", "**方案：** 好茶，自然香。", False),
    ],
)
def test_the_first_instruction_is_kept_with_its_input(instruction, rest, cut_off):
    assert first_instruction(f"{instruction}\n\n{rest}", cut_off=cut_off) == instruction


@pytest.mark.parametrize(
    ("text", "cut_off"),
    [
        (f"Instruction: Test buy().\n{CODE}", False),
        (f"Instruction: Test buy().\nInput:\n{CODE[:-9]}", True),
        (f"Instruction: Fix the code below.\n{CODE[:-9]}", True),
        (f"指令：修复这段代码。\n{CODE}\n指令：再加上注释。", False),
        (f"Instruction: Use this signature:\n{CODE}\nInstruction: Add a docstring too.", False),
        ("指令：比较两种做法，选一个。\n方案1：均线。\n方案2：动量。", False),
        ("指令：评估以下方案。\n方案：每天定投。", False),
        ("Instruction: Write buy().\nInstruction: Write sell().", False),
        ("Instruction: Write a function that", True),
        (f"Instruction:\n{CODE}", True),
        (f"Solution:\n{CODE}\nInstruction: Test it.\n{CODE}", True),
        (f"Instruction: Write buy().\nSolution: Done.\n{DONE}", False),
    ],
)
def test_any_other_turn_is_left_to_the_referee(text, cut_off):
    assert first_instruction(text, cut_off=cut_off) is None
