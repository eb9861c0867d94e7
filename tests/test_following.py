"""What a feed reads, passes over, refuses and says."""

import gzip
import hashlib
import json
import os
import random
import socket
import zipfile
from pathlib import Path

import polars as pl
import pytest
from following import COMPRESSORS, FLOWS, Run, append, header_and_records
from polars.testing import assert_frame_equal

import flowvane
from flowvane.inputs import limits
from flowvane.pipeline.setup import DetectOptions, Setup
from flowvane.simulate.logs import WRITERS

HEADER, ROWS = header_and_records("zeek-tsv")
_, EVENTS = header_and_records("suricata")
LOG_FORMATS = ["zeek-tsv", "zeek-json", "suricata"]
DNS_LOG = b"#separator \\x09\n#path\tdns\n#fields\tts\tuid\tid.orig_h\tquery\n1.5\tC1\t10.0.0.1\texample.com\n"


def rows(start, end):
    return b"".join(ROWS[start:end])


def events(start, end):
    return b"".join(EVENTS[start:end])


def with_swapped_bytes(text):
    """A site's own order of fields, which only its header tells from the usual one."""
    table = [line.split(b"\t") for line in text.split(b"\n")]
    for cells in table:
        if len(cells) > 20:
            cells[-4], cells[-2] = cells[-2], cells[-4]
    return b"\n".join(map(b"\t".join, table))


# Logs without a header


@pytest.mark.parametrize("added", [b"", b"\t1:abc=\t-"])
def test_a_first_start_on_a_log_without_a_header_takes_zeeks_usual_one(write, added):
    run = Run(write(rows(0, 300).replace(b"\n", added + b"\n"), "conn.log")).poll()
    assert_frame_equal(pl.concat(run.batches), flowvane.read(write(HEADER + rows(0, 300), "whole")))


def test_a_first_start_takes_the_header_of_an_earlier_copy_and_none_of_its_flows(write):
    write(gzip.compress(with_swapped_bytes(HEADER + rows(0, 10))), "conn.log.2.gz")
    write(with_swapped_bytes(rows(10, 20)), "conn.log.1")
    run = Run(write(with_swapped_bytes(rows(20, 30)), "conn.log")).poll()
    assert run.numbers == list(range(20, 30))
    assert pl.concat(run.batches)["src_bytes"].equals(FLOWS["src_bytes"][20:30])


def test_rows_that_fit_no_header_are_refused(write):
    with pytest.raises(flowvane.InputError, match="no header"):
        Run(write(b"".join(row.split(b"\t", 2)[2] for row in ROWS[:200]), "conn.log"))


def test_a_line_that_copytruncate_cuts_in_two_is_read(write):
    log = write(HEADER + rows(0, 5) + ROWS[5][:40], "conn.log")
    run = Run(log).poll()
    write(log.read_bytes(), "conn.log.1")
    log.write_bytes(ROWS[5][40:] + rows(6, 9) + ROWS[9][:40])
    assert (run.poll().numbers, run.skipped) == (list(range(9)), 0)
    write(log.read_bytes(), "conn.log.2")
    log.write_bytes(rows(10, 12)[:-1])
    log.rename(log.with_name("conn.log.3"))
    log.write_bytes(rows(12, 13))
    assert (sorted(run.poll(24).numbers), run.skipped) == ([*range(9), 10, 11, 12], 1)


def test_a_hole_of_any_size_is_skipped(write):
    log = write(HEADER + rows(0, 5), "conn.log")
    run = Run(log).poll()
    write(log.read_bytes(), "conn.log.1")
    log.write_bytes(b"")
    os.truncate(log, 1 << 40)
    append(log, rows(5, 9))
    assert (run.poll().numbers, run.skipped) == (list(range(9)), 0)


# Bad lines

BAD_LINES = {
    "long": b"x" * (5 * limits.LINE_BYTES) + b"\n",
    "nested": b'{"event_type":"flow","a":' + b"[" * 500_000 + b"]" * 500_000 + b"}\n",
    "just too deep": b'{"a":' * (limits.JSON_DEPTH + 1) + b"\n",
    "NULs": bytes(3 * limits.LINE_BYTES),
    "one NUL": b"\0",
    "binary": bytes(range(11, 256)) + b"\n",
}


@pytest.mark.parametrize("kind", BAD_LINES)
@pytest.mark.parametrize("format_name", LOG_FORMATS)
def test_a_bad_line_costs_only_itself(write, format_name, kind):
    header, records = header_and_records(format_name, FLOWS.head(30))
    log = write(header + b"".join([*records[:10], BAD_LINES[kind], *records[10:20]]), "log")
    run = Run(log).poll()
    append(log, b"".join([BAD_LINES[kind], *records[20:]]))
    assert (run.poll().numbers, run.skipped) == (list(range(30)), 2)


def test_a_pipe_skips_bad_lines_too(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    run = Run(pipe)
    pipe.write_bytes(events(0, 5) + bytes(99) + events(5, 9) + b"[" * 9_999 + b"\n" + events(9, 12)[:-1])
    assert (run.poll().numbers, run.skipped, run.feed.ended) == (list(range(12)), 2, True)


def test_bad_lines_at_the_start_of_a_run_do_not_hide_how_the_rest_is_written(write):
    records = [record.replace(b'"id.', b'"id_') for record in header_and_records("zeek-json", FLOWS.head(20))[1]]
    log = write(b"junk\n" * 3 + b"".join(records[:10]), "conn.log")
    run = Run(log).poll()
    append(log, b"junk\n" * 3 + b"".join(records[10:]))
    assert (run.poll().numbers, run.skipped) == (list(range(20)), 6)


WILD_VALUES = [
    *(b"0", b"-1", b"1e308", b"-62167219200", b"253402300800", b"9" * 30, b"NaN", b"null", b"true", b"[]", b"{}"),
    *(b'""', b'"0000-01-01T00:00:00.000000+0000"', b'"9999-12-31T23:59:59.000000-2359"', b'"\\ud800"', b"-"),
]


@pytest.mark.parametrize("format_name", LOG_FORMATS)
def test_no_value_in_a_record_stops_the_engine_or_costs_another_record(write, detector, format_name):
    rng = random.Random(0)
    header, records = header_and_records(format_name)
    log = write(header + records[0], "log")
    run = Run(log).poll(1)
    for number in range(1, 600, 2):
        cells = records[number + 1_000].rstrip().split(b"\t" if header else b",")
        index = rng.randrange(len(cells))
        key = b"" if header else cells[index][: cells[index].index(b'":') + 2]
        cells[index] = key + rng.choice(WILD_VALUES)
        append(log, (b"\t" if header else b",").join(cells) + b"\n" + records[number])
        run.poll(number % 50 == 49)
    engine = Setup.of(DetectOptions(1_000), detector).engine()
    for flows in run.poll().batches:
        engine.process(flows)
    assert engine.incidents()
    ports = pl.concat(flows["src_port"] for flows in run.batches)
    assert FLOWS["src_port"][1:600:2].is_in(ports.implode()).all()


# Rotated copies


def test_rotated_logs_are_read_in_the_order_of_their_flows(write):
    log = write(events(0, 10), "eve.json")
    run = Run(log).poll()
    run.stop()
    for number, suffix in enumerate(COMPRESSORS):
        copy = write(COMPRESSORS[suffix](events(20 * number, 20 * number + 20)), f"eve.json.{4 - number}.{suffix}")
        os.utime(copy, (0, 1_000 - number))
    log.write_bytes(events(80, 90))
    assert run.start().poll().numbers == list(range(90))


def test_neighbours_are_not_taken_for_rotated_copies(write):
    run = Run(write(HEADER + rows(0, 10), "conn.log")).poll()
    write(HEADER + rows(10, 20), "conn-eth1.log")
    write("ts,total\n" + "1,2\n" * 500, "conn-summary.10:00:00-11:00:00.log")
    write("ts,total\n" + "1,2\n" * 500, "conn.log.stats")
    write(DNS_LOG, "conn.1.log")
    write(HEADER + rows(0, 7), "conn.log.bak")
    assert (run.poll(40).numbers, run.skipped) == (list(range(10)), 0)


@pytest.mark.parametrize("name", ["yesterday", "old/conn.log.1"])
def test_a_copy_under_any_name_is_finished(write, tmp_path, caplog, name):
    (tmp_path / "old").mkdir()
    log = write(HEADER + rows(0, 10), "conn.log")
    run = Run(log).poll()
    run.stop()
    write(HEADER + rows(0, 20), name)
    log.write_bytes(rows(20, 30))
    assert sorted(run.start().poll().numbers) == list(range(30))
    assert not caplog.text


@pytest.mark.parametrize(
    ("copies", "message"),
    [
        ({}, "no rotated copy of it was found"),
        ({"eve.json.2": events(0, 20)}, "eve.json.1: this rotated copy is gone"),
        ({"eve.json.1.gz": gzip.compress(events(0, 900))[:-2_000]}, "truncated or damaged"),
    ],
    ids=["deleted", "gap", "truncated"],
)
def test_a_real_loss_is_told_once(write, caplog, copies, message):
    log = write(events(0, 10), "eve.json")
    run = Run(log).poll()
    run.stop()
    for name, content in copies.items():
        write(content, name)
    log.write_bytes(events(1_000, 1_010))
    assert set(range(1_000, 1_010)) <= set(run.start().poll(70).numbers)
    run.stop()
    run.start().poll(70)
    assert caplog.text.count(message) == caplog.text.count("lost") == 1


def test_deleting_a_copy_that_was_read_is_no_loss(write, caplog):
    log = write(events(0, 10), "eve.json")
    run = Run(log).poll()
    append(log, events(10, 20))
    log.unlink()
    log.write_bytes(events(20, 30))
    assert run.poll().numbers == list(range(30))
    old = log.rename(log.with_name("eve.json.1"))
    log.write_bytes(events(30, 40))
    run.poll().stop()
    old.unlink()
    assert run.start().poll().numbers == list(range(40))
    assert not caplog.text


# Folders and patterns


@pytest.mark.parametrize("given", [[""], ["eve.*.json"], ["eve.1.json", "eve.2.json", "eve.3.json", "fast.log"]])
def test_threads_logs_are_read_side_by_side(write, tmp_path, given):
    write("01/05/2026-10:00:00.000000  [**] [1:2:3] An alert [**]\n", "fast.log")
    first, second = write(events(0, 10) + EVENTS[10][:50], "eve.1.json"), write(events(20, 30), "eve.2.json")
    run = Run(*(tmp_path / name for name in given)).poll(60)
    append(first, EVENTS[10][50:] + events(11, 20))
    append(second, events(30, 40))
    write(events(40, 50), "eve.3.json")
    assert (sorted(run.poll().numbers), run.skipped) == (list(range(50)), 0)


def test_zeeks_current_folder_gives_its_conn_logs_from_now_on(write, tmp_path, caplog):
    for folder in ("current", "2026-01-05"):
        (tmp_path / folder).mkdir()
    write(gzip.compress(HEADER + rows(90, 99)), "2026-01-05/conn.09:00:00-10:00:00.log.gz")
    write(DNS_LOG, "current/dns.log")
    log = write(HEADER + rows(0, 10), "current/conn.log")
    run = Run(log.parent).poll()
    run.stop()
    write(gzip.compress(HEADER + rows(0, 20)), "2026-01-05/conn.10:00:00-11:00:00.log.gz")
    log.write_bytes(HEADER + rows(20, 30))
    assert run.start().poll(40).numbers == list(range(30))
    assert not caplog.text


def test_the_followers_own_output_is_not_read(write, tmp_path):
    write(events(0, 10), "eve.json")
    write(events(10, 20), "alerts.json.1")
    assert Run(tmp_path, own_files=[write(events(20, 30), "alerts.json")]).poll().numbers == list(range(10))


@pytest.mark.parametrize("name", ["", "*.json", "conn.log"])
def test_a_place_without_flows_says_so_once(write, tmp_path, caplog, name):
    write(DNS_LOG, "dns.log")
    write(HEADER, "conn.log")
    Run(tmp_path / name).poll(100)
    assert caplog.text.count("no flows so far") == 1


def test_what_cannot_be_followed_is_refused(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkfifo("pipe")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("eve.sock")
    cases = {
        "a socket cannot": ["eve.sock"],
        "a device cannot": [os.devnull],
        "a pipe can only": ["pipe", "conn.log"],
        "-: a pipe": ["conn.log", "-"],
        "a Zeek dns log": [write(DNS_LOG, "dns.log")],
        "this aws-vpc file cannot be read while it grows": [write(WRITERS["aws-vpc"](FLOWS.head(5)), "vpc.log")],
    }
    for message, paths in cases.items():
        with pytest.raises(flowvane.InputError, match=message):
            Run(*map(Path, paths))
    assert Run(tmp_path).poll(150).numbers == list(range(5))


def test_flows_that_the_model_refuses_stop_a_follower_only_if_it_has_no_others(write, tmp_path, caplog):
    def only_zeek(stats, flows):
        if stats.sensor != "zeek":
            raise flowvane.InputError(f"{stats.name}: another sensor")

    write(events(0, 10), "eve.json")
    with pytest.raises(flowvane.InputError, match="another sensor"):
        Run(tmp_path, check=only_zeek).poll()
    write(HEADER + rows(10, 20), "conn.log")
    assert Run(tmp_path, check=only_zeek).poll().numbers == list(range(10, 20))
    assert "another sensor; passed over" in caplog.text


def test_an_idle_follower_seldom_looks_at_archived_files(write, tmp_path, monkeypatch):
    for number in range(1_000):
        write(EVENTS[number], f"eve.json.{number}")
    log = write(events(1_000, 1_010), "eve.json")
    run = Run(log).poll()
    looks, stat = [], os.stat
    monkeypatch.setattr(os, "stat", lambda *arguments, **options: looks.append(1) or stat(*arguments, **options))
    run.poll(200)
    assert len(looks) / 200 < 40
    log.rename(tmp_path / "eve.json.1000")
    log.write_bytes(events(1_010, 1_020))
    assert run.poll(2).numbers == list(range(1_000, 1_020))


def test_zeeks_other_files_are_passed_over_quietly(write, tmp_path, caplog):
    _, objects = header_and_records("zeek-json", FLOWS.head(30))
    write(HEADER + rows(0, 10), "conn.log")
    still_open = write(HEADER.replace(b"\tconn\n", b"\topen_conn\n") + rows(0, 20), "open_conn.log")
    write(b"".join(objects[:20]), "conn_long.log")
    write(b"".join([objects[20], objects[21].replace(b"{", b'{"_path":"open_conn",'), objects[22]]), "all.log")
    write('{"ts":1.5,"uid":"C1","id.orig_h":"10.0.0.1","server_name":"a","history":"Ih"}\n', "quic.log")
    write(">== Total === 2026-01-05\n  - Connections 1.0k, 4,5\n" * 20, "conn-summary.10:00:00-11:00:00.log")
    run = Run(tmp_path).poll(60)
    assert (sorted(run.numbers), run.skipped, caplog.text) == ([*range(10), 20, 22], 0, "")
    assert not [name for flows in run.batches for name in flows.columns if name.startswith("__")]
    with pytest.raises(flowvane.InputError, match="still open; follow the conn log"):
        Run(still_open)


def test_netflow_events_stop_counting_once_flow_events_come(write):
    _, repeats = header_and_records("suricata netflow", FLOWS.head(4))
    log = write(repeats[0], "eve.json")
    run = Run(log).poll(120)
    for lines in (events(1, 3), b"".join(repeats[1:]), events(3, 4)):
        append(log, lines)
        run.poll(120)
    assert run.numbers == [0, 1, 2, 3]


@pytest.mark.parametrize("style", ["zeek-tsv", "suricata in syslog"])
def test_a_stray_json_line_does_not_hide_the_format(write, style):
    _, records = header_and_records(style, FLOWS.head(9))
    run = Run(write(b"".join([*records[:4], b'{"level":"info"}\n', *records[4:]]), "conn.log"))
    assert run.poll().numbers == list(range(9))


def test_a_systems_log_is_followed_before_its_first_flow(write):
    log = write("Jan  5 10:00:00 sensor cron[3]: job 1 of 2, started\n" * 5, "syslog")
    run = Run(log).poll()
    append(log, b"".join(header_and_records("suricata in syslog", FLOWS.head(9))[1]))
    assert (run.poll().numbers, run.skipped) == (list(range(9)), 0)


# Whole files

OBJECTS = [json.loads(event) for event in EVENTS[:10]]
EXPORTS = {
    "array": json.dumps(OBJECTS),
    "array and a newline": json.dumps(OBJECTS) + "\n",
    "array of lines": "[\n" + ",\n".join(map(json.dumps, OBJECTS)) + "\n]\n",
    "indented": json.dumps({"hits": [{"_source": each} for each in OBJECTS]}, indent=1),
    "one document": json.dumps({"events": [{"message": json.dumps(each)} for each in OBJECTS]}),
    "no last newline": events(0, 10).decode()[:-1],
    "search export": pl.DataFrame({"host": "sensor", "_raw": map(json.dumps, OBJECTS)}).write_csv(),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_that_is_dropped_into_a_folder_is_read(write, tmp_path, export):
    run = Run(tmp_path).poll()
    write(EXPORTS[export], "export.json")
    run.poll(30).stop()
    assert (run.start().poll(30).numbers, run.skipped) == (list(range(10)), 0)


def test_an_archive_that_is_dropped_into_a_folder_is_read(tmp_path):
    with zipfile.ZipFile(tmp_path / "logs.zip", "w") as archive:
        for name, text in {"a/eve.json": events(0, 9), "b/conn.log": HEADER + rows(9, 12), "dns.log": DNS_LOG}.items():
            archive.writestr(name, text)
    run = Run(tmp_path).poll()
    assert (run.numbers, run.skipped) == (list(range(12)), 0)


ANSWERED = FLOWS.filter(pl.col("dst_packets") > 0).head(10).with_columns(time=FLOWS["time"][0], duration=1.0)


def test_halves_in_consecutive_files_are_paired_even_across_a_kill(write, tmp_path):
    header, *records = WRITERS["aws-vpc"](ANSWERED).splitlines(keepends=True)
    write("".join([header, *records[0::2]]), "1.log")
    run = Run(tmp_path).poll()
    run.stop()
    (tmp_path / "1.log").unlink()
    write("".join([header, *records[1:-1:2]]), "2.log")
    assert pl.concat(run.start().poll().batches)["dst_bytes"].equals(ANSWERED["dst_bytes"].head(9))
    assert pl.concat(run.poll(100).batches)["dst_bytes"].to_list() == [*ANSWERED["dst_bytes"].head(9), 0]


def test_a_file_that_grows_after_it_seemed_whole_gives_only_its_new_flows(write, tmp_path):
    table = WRITERS["argus"](FLOWS.head(20)).encode()
    path = write(table[: table.index(b"\n", 1_000) + 30], "flows.csv")
    run = Run(tmp_path).poll()
    path.write_bytes(table)
    assert run.poll(30).numbers == list(range(20))


# Checkpoints of format 2


def test_a_format_2_checkpoint_leads_through_copytruncate(write):
    done, read = rows(0, 30), rows(30, 60)
    write(done, "conn.log.3")
    os.utime(write(rows(100, 130), "conn.log.4"), (0, 0))
    write(gzip.compress(read + rows(60, 70)), "conn.log.2.gz")
    write(rows(70, 80), "conn.log.1")
    finished = [hashlib.sha256(done[:2_048]).hexdigest()[:16]]
    tail = {"head": read[:2_048].hex(), "offset": len(read), "modified": 1e9, "finished": finished}
    old = {"header": {"fields": HEADER.decode().splitlines(keepends=True)[5]}, "tail": tail}
    run = Run(write(rows(80, 90), "conn.log"), checkpoint={"format_2": old})
    run.kill()
    assert run.start().poll().numbers == list(range(60, 90))


def test_a_format_2_checkpoint_knows_the_files_that_were_read(write, tmp_path):
    write(WRITERS["argus"](FLOWS[:5]), "1")
    write(WRITERS["argus"](FLOWS[5:9]), "2")
    assert Run(tmp_path, checkpoint={"format_2": {"read": ["1"]}}).poll().numbers == [5, 6, 7, 8]
