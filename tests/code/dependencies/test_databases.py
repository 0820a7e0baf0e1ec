"""LMDB and DuckDB open their files in compiled code."""

import pickle
import weakref

import pandas as pd
import pytest

from firnline.code.watching import openers
from tests.code.dependencies.test_read_files import FUNCTION, POPULATION, recorded, write_trainer
from tests.train.runs.in_process import finished

duckdb, lmdb = pytest.importorskip("duckdb"), pytest.importorskip("lmdb")


def put(path, value, **options):
    with lmdb.open(str(path), **options) as store, store.begin(write=True) as transaction:
        transaction.put(b"rain", value)


def test_lmdb_counts_without_its_locks(campaign, lab, refusal):
    for name in ("a", "copied"):
        put(lab / name, b"1")
    put(lab / "b.mdb", b"1", subdir=False)
    write_trainer(
        campaign,
        lab,
        """
        import lmdb
        lmdb.open(bytes(LAB / "a")).close()
        with lmdb.Environment(path=f"{LAB}/b.mdb", subdir=False, readonly=True) as store:
            assert isinstance(store, lmdb.Environment) and store.begin().get(b"rain")
        os.system(f"cp -r {LAB}/copied .")
        """,
    )
    finished(campaign, **FUNCTION)
    assert recorded(campaign) == [f"{lab}/{n}" for n in ("a/data.mdb", "b.mdb", "copied/**/*")]
    for name in ("a", "copied"):
        with lmdb.open(str(lab / name), max_readers=500) as store:  # The lock file grows.
            store.begin().get(b"rain")
    assert not refusal()
    put(lab / "a", b"2")
    assert f"`inputs: [{lab}/a/data.mdb]`" in refusal()


def test_duckdb_counts_what_it_reads_and_not_what_sql_only_mentions(campaign, lab, refusal):
    for name in [*"abcdefgh", "it's", "many/1", "../other"]:
        campaign.write(lab / f"{name}.csv", "v\n1\n")
    campaign.write(lab / "i.json", '{"v": 1}')
    pd.DataFrame({"v": [1]}).to_parquet(lab / "j.parquet")
    for name in "klm":
        duckdb.connect(lab / f"{name}.db").close()
    write_trainer(
        campaign,
        lab,
        """
        import duckdb
        os.chdir(LAB)
        duckdb.connect(database="k.db", read_only=True).close()
        with duckdb.connect(LAB / "l.db") as base:
            duckdb.read_csv(LAB / "a.csv"), duckdb.read_json("i.json")
            base.read_parquet(["j.parquet"])
            duckdb.sql('''from "b.csv" join 'it''s.csv' using (v) -- from '../other.csv' ''')
            duckdb.query(query="FROM read_csv(['c.csv', 'd.csv'], nullstr='../other.csv')")
            base.execute("select ?, '?' from read_csv(?)", ["../other.csv", "e.csv"])
            base.sql("from read_csv($file)", params={"file": "f.csv"})
            duckdb.execute("from read_csv($2) limit $1", [1, ["g.csv"]]).fetchall()
            base.cursor().execute("attach 'm.db'; create temp table many (v int)")
            base.execute("create temp table many (v int); copy many from 'h.csv'")
            base.sql('''select 'from "../other.csv"', trim('/' from '/') from "many" ''')
            base.sql("select concat(read_id, '.') from read_csv('./' || 'a.csv') t(read_id)")
            base.query("from 'many/*.csv' where v::text is distinct from '../other.csv'")
        """,
    )
    finished(campaign, **FUNCTION)
    files = sorted(str(path) for path in lab.iterdir() if path.is_file())
    assert recorded(campaign) == [*files, f"{lab}/many/*.csv"] and not refusal()
    campaign.write(lab / "many/2.csv", "v\n2\n")
    assert "accept: [changed-file]" in refusal()


@pytest.mark.parametrize("first_write", [1, 2])
def test_what_the_run_writes_itself_is_no_change(campaign, lab, refusal, first_write):
    put(lab / "a", b"0")
    duckdb.connect(lab / "b.db").execute("create table t (v int)").close()
    for name in "cd":
        campaign.write(lab / f"{name}.csv", "v\n0\n")
    write_trainer(
        campaign,
        lab,
        f"""
        import duckdb, lmdb, time
        now = trial.generation
        with lmdb.open(f"{{LAB}}/a") as store, duckdb.connect(LAB / "b.db") as base:
            base.sql(f"from '{{LAB}}/c.csv', '{{LAB}}/d.csv'").fetchall()
            if now >= {first_write}:
                with store.begin(write=True) as transaction:
                    transaction.put(b"rain", bytes(now))
                base.execute("insert into t values (?)", [now])
                base.execute(f"copy t to '{{LAB}}/c.csv'")
                base.table("t").to_csv(f"{{LAB}}/d.csv")
        (trial.checkpoint_dir / "w").write_text(str(now))
        trial.source and (trial.source.checkpoint_dir / "w").read_text()
        time.sleep(0.03)
        """,
    )
    finished(campaign, **FUNCTION, **POPULATION)
    assert not recorded(campaign) and not refusal()


def test_a_database_may_take_in_the_runs_writes_after_the_call(campaign, lab, refusal, monkeypatch):
    duckdb.connect(lab / "a.db").close()
    monkeypatch.setattr(duckdb, "kept", None, raising=False)
    body = "import duckdb; duckdb.kept = duckdb.connect(LAB / 'a.db').execute('create schema s')"
    write_trainer(campaign, lab, body)
    finished(campaign, **FUNCTION)
    duckdb.kept.close()
    assert not refusal()


def test_a_query_may_write_some_of_its_files_and_only_read_others(campaign, lab):
    for name in "abc":
        duckdb.connect(lab / f"{name}.db").close()
    campaign.write(lab / "table", "v\n1\n")
    write_trainer(
        campaign,
        lab,
        """
        import duckdb
        os.chdir(LAB)
        with duckdb.connect() as base:
            base.execute("attach 'a.db'; attach 'b.db' (READ_ONLY); create schema a.s")
            base.execute("attach 'c.db' as c (read_only false); create schema c.s")
            base.execute("copy (from read_csv('table')) to 'table' (format csv)")
        """,
    )
    finished(campaign, **FUNCTION)
    assert recorded(campaign) == [f"{lab}/b.db"]


def test_a_database_in_the_source_checkpoint_may_be_read(campaign, lab):
    write_trainer(
        campaign,
        lab,
        """
        import duckdb
        if trial.source:
            old = trial.source.checkpoint_dir / "a.db"
            duckdb.connect(old, config={"access_mode": "READ_ONLY"}).close()
            duckdb.connect().execute(f"attach '{old}' (READ_ONLY)").close()
        duckdb.connect(trial.checkpoint_dir / "a.db").execute(f"create schema s{trial.generation}")
        """,
    )
    finished(campaign, **FUNCTION, **POPULATION)


GLOBAL_TABLE = pd.DataFrame({"v": [10]})


def test_duckdb_still_finds_its_callers_tables_and_holds_no_others():
    openers.install(duckdb)
    base = duckdb.connect()
    unused = pd.DataFrame()
    reference = weakref.ref(unused)
    base.execute("select 1").fetchall()
    del unused
    assert reference() is None

    original = keywords = pd.DataFrame({"v": [1]})  # noqa: F841
    query = "select original.v + keywords.v + g.v from original, keywords, GLOBAL_TABLE g"
    for run in (duckdb.sql, duckdb.execute, duckdb.query, base.sql, base.execute, base.query):
        assert run(query).fetchall() == [(12,)]

    def from_further_down():
        return base.execute(query).fetchall()

    with pytest.raises(duckdb.CatalogException):
        from_further_down()
    base.execute("set python_scan_all_frames = true")
    assert from_further_down() == [(12,)]
    assert isinstance(base, duckdb.DuckDBPyConnection)
    assert pickle.loads(pickle.dumps(duckdb.connect)) is duckdb.connect
