from pipeline.lake import steps as steps_module
from pipeline.lake.connection import new_connection
from pipeline.lake.steps import Steps

FILES = {
    "demo/numbers.sql": "SELECT range AS number FROM range($COUNT)",
    "demo/total.sql": "SELECT sum(number)::BIGINT AS total, $label AS label FROM numbers",
}


def test_constants_are_pasted_and_a_users_value_stays_text(monkeypatch):
    monkeypatch.setattr(steps_module, "read_sql", FILES.get)
    steps = Steps(new_connection(1), {"COUNT": "2 + 3"}, label="'); DROP $COUNT", unused=1)
    steps.build("demo/numbers")
    assert steps.rows("demo/total").to_pylist() == [{"total": 0 + 1 + 2 + 3 + 4, "label": "'); DROP $COUNT"}]


def test_a_chain_keeps_only_its_last_step(monkeypatch):
    monkeypatch.setattr(steps_module, "read_sql", FILES.get)
    steps = Steps(new_connection(1), {"COUNT": 3}, label="")
    steps.build(("demo/numbers", "demo/total"))
    assert steps.select("SELECT table_name FROM duckdb_tables()")["table_name"].to_pylist() == ["total"]
    assert steps.select("FROM total")["total"].to_pylist() == [0 + 1 + 2]
