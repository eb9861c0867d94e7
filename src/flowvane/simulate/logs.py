"""Simulated flows as each sensor would log them."""

from typing import Any

import polars as pl

_ZEEK_TYPES = {
    **{
        "ts": "time",
        "uid": "string",
        "id.orig_h": "addr",
        "id.orig_p": "port",
        "id.resp_h": "addr",
        "id.resp_p": "port",
    },
    **{"proto": "enum", "service": "string", "duration": "interval", "orig_bytes": "count", "resp_bytes": "count"},
    **{
        "conn_state": "string",
        "local_orig": "bool",
        "local_resp": "bool",
        "missed_bytes": "count",
        "history": "string",
    },
    **{"orig_pkts": "count", "orig_ip_bytes": "count", "resp_pkts": "count", "resp_ip_bytes": "count"},
    "tunnel_parents": "set[string]",
}
_TIME, _STATE = pl.col("time"), pl.col("state")
_END = _TIME + pl.duration(microseconds=(pl.col("duration") * 1e6).round().cast(pl.Int64))
_IS_TCP = pl.col("protocol") == "tcp"
_PROTOCOL_NUMBER = pl.when(_IS_TCP).then(6).otherwise(17)


def _by_state(unanswered: str | int, refused: str | int, closed: str | int) -> pl.Expr:
    return _STATE.replace_strict({"unanswered": unanswered, "refused": refused}, default=closed)


def _zeek(flows: pl.DataFrame) -> pl.DataFrame:
    header = pl.when(_IS_TCP).then(52).otherwise(28)
    values: list[Any] = [
        _TIME.dt.epoch("us") / 1e6,
        pl.format("C{}", _TIME.dt.epoch("us")),
        *("src_ip", "src_port", "dst_ip", "dst_port", "protocol", "service"),
        pl.when(pl.col("duration") > 0).then("duration"),
        *(pl.col(f"{side}_bytes") - header * pl.col(f"{side}_packets") for side in ("src", "dst")),
        _by_state("S0", "REJ", "SF"),
        *(pl.col(f"{side}_ip").str.starts_with("10.") for side in ("src", "dst")),
        pl.lit(0),
        pl.when(_IS_TCP).then(_by_state("S", "Sr", "ShADadFf")).otherwise(_by_state("D", "D", "Dd")),
        *("src_packets", "src_bytes", "dst_packets", "dst_bytes"),
        pl.lit(None, pl.String),
    ]
    return flows.select(**dict(zip(_ZEEK_TYPES, values, strict=True)))


def zeek_tsv(flows: pl.DataFrame) -> str:
    """With a label column if the flows have one."""
    log = _zeek(flows).with_columns(
        pl.col(pl.Boolean).replace_strict({True: "T", False: "F"}), *flows.select("^label$")
    )
    types = [_ZEEK_TYPES.get(name, "string") for name in log.columns]
    header = ["#separator \\x09", "#set_separator\t,", "#empty_field\t(empty)", "#unset_field\t-", "#path\tconn"]
    header += ["\t".join(["#fields", *log.columns]), "\t".join(["#types", *types]), ""]
    body = log.write_csv(separator="\t", include_header=False, null_value="-", float_precision=6, quote_style="never")
    return "\n".join(header) + body


def zeek_json(flows: pl.DataFrame) -> str:
    lines = pl.Series([_zeek(flows).write_ndjson()])
    return lines.str.replace_all(r',"\w+":null', "").item()


def suricata(flows: pl.DataFrame) -> str:
    spelling = "%Y-%m-%dT%H:%M:%S%.6f%z"
    counters = {
        "pkts_toserver": "src_packets",
        "pkts_toclient": "dst_packets",
        "bytes_toserver": "src_bytes",
        "bytes_toclient": "dst_bytes",
    }
    flags = pl.struct(tcp_flags_ts=_by_state("02", "02", "1b"), tcp_flags_tc=_by_state("00", "14", "1b"))
    return flows.select(
        timestamp=_END.dt.offset_by("1m").dt.to_string(spelling),
        flow_id=_TIME.dt.epoch("us"),
        event_type=pl.lit("flow"),
        src_ip="src_ip",
        src_port="src_port",
        dest_ip="dst_ip",
        dest_port="dst_port",
        proto=pl.col("protocol").str.to_uppercase(),
        app_proto=pl.col("service").fill_null("failed"),
        flow=pl.struct(
            *(pl.col(ours).alias(theirs) for theirs, ours in counters.items()),
            start=_TIME.dt.to_string(spelling),
            end=_END.dt.to_string(spelling),
            age=pl.col("duration").cast(int),
            state=pl.lit("closed"),
            reason=pl.lit("timeout"),
            alerted=False,
        ),
        tcp=pl.when(_IS_TCP).then(flags),
    ).write_ndjson()


def argus(flows: pl.DataFrame) -> str:
    return flows.select(
        StartTime=_TIME.dt.to_string("%Y/%m/%d %H:%M:%S%.6f"),
        Dur="duration",
        Proto="protocol",
        SrcAddr="src_ip",
        Sport="src_port",
        Dir=pl.lit("   ->"),
        DstAddr="dst_ip",
        Dport="dst_port",
        State=pl.when(_IS_TCP).then(_by_state("S_", "S_RA", "FSPA_FSPA")).otherwise(_by_state("INT", "INT", "CON")),
        sTos=0,
        dTos=0,
        TotPkts=pl.col("src_packets") + pl.col("dst_packets"),
        TotBytes=pl.col("src_bytes") + pl.col("dst_bytes"),
        SrcBytes="src_bytes",
        SrcPkts="src_packets",
        Label=pl.lit("flow=Background"),
    ).write_csv(float_precision=6)


def _one_way(flows: pl.DataFrame) -> pl.DataFrame:
    """Each flow as a record and, if it was answered, a second one for the way back."""

    def direction(a: str, b: str, flags: pl.Expr) -> pl.DataFrame:
        ends = {"sa": f"{a}_ip", "da": f"{b}_ip", "sp": f"{a}_port", "dp": f"{b}_port"}
        counts = {"packets": f"{a}_packets", "bytes": f"{a}_bytes"}
        return flows.with_row_index().select(
            "index", "time", "duration", "protocol", **ends, **counts, flags=flags * _IS_TCP
        )

    both = [direction("src", "dst", _by_state(2, 2, 27)), direction("dst", "src", _by_state(0, 20, 27))]
    return pl.concat(both).filter(pl.col("packets") > 0).sort("index", maintain_order=True)


def _flag_letters() -> pl.Expr:
    return pl.col("flags").replace_strict({0: "........", 2: "......S.", 20: "...A.R..", 27: "...AP.SF"})


def nfdump_csv(flows: pl.DataFrame) -> str:
    unused = str.split("in out sas das smk dmk dtos dir nh nhb svln dvln ismc odmc idmc osmc cl sl al ra eng exid tr")
    spelling = "%Y-%m-%d %H:%M:%S"
    records = _one_way(flows).select(
        _TIME.dt.to_string(spelling).alias("ts"),
        _END.dt.to_string(spelling).alias("te"),
        pl.col("duration").alias("td"),
        *("sa", "da", "sp", "dp"),
        pr=pl.col("protocol").str.to_uppercase(),
        flg=_flag_letters(),
        fwd=0,
        stos=0,
        ipkt="packets",
        ibyt="bytes",
        **dict.fromkeys(["opkt", "obyt", *unused], 0),
    )
    summary = f"{records.height},{records['ibyt'].sum()},{records['ipkt'].sum()},0,0,0"
    return records.write_csv(float_precision=3) + f"Summary\nflows,bytes,packets,avg_bps,avg_pps,avg_bpp\n{summary}\n"


def nfdump_json(flows: pl.DataFrame) -> str:
    spelling = "%Y-%m-%dT%H:%M:%S%.3f"
    lines = (
        _one_way(flows)
        .select(
            type=pl.lit("FLOW"),
            sampled=0,
            first=_TIME.dt.to_string(spelling),
            last=_END.dt.to_string(spelling),
            in_packets="packets",
            in_bytes="bytes",
            proto=_PROTOCOL_NUMBER,
            tcp_flags=_flag_letters(),
            src_port="sp",
            dst_port="dp",
            src4_addr="sa",
            dst4_addr="da",
        )
        .write_ndjson()
    )
    pretty = (
        lines.rstrip().replace("}\n", "\n},\n").replace('{"', '{\n\t"').replace(',"', ',\n\t"').replace('":', '" : ')
    )
    return f"[\n{pretty}]\n"


def aws_vpc(flows: pl.DataFrame) -> str:
    fields: dict[str, Any] = {
        **{"version": 2, "account-id": pl.lit("123456789012"), "interface-id": pl.lit("eni-0a1b2c3d")},
        **{"srcaddr": "sa", "dstaddr": "da", "srcport": "sp", "dstport": "dp", "protocol": _PROTOCOL_NUMBER},
        **{"packets": "packets", "bytes": "bytes", "start": _TIME.dt.epoch("s"), "end": _END.dt.epoch("s")},
        **{"action": pl.lit("ACCEPT"), "log-status": pl.lit("OK")},
    }
    return _one_way(flows).select(**fields).write_csv(separator=" ")


WRITERS = {
    "zeek-tsv": zeek_tsv,
    "zeek-json": zeek_json,
    "suricata": suricata,
    "argus": argus,
    "nfdump-csv": nfdump_csv,
    "nfdump-json": nfdump_json,
    "aws-vpc": aws_vpc,
}
