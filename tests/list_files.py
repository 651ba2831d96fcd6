"""Writers of CAEN list files, laid out as Janus and CoMPASS write them.

Hits are a frame with the columns trigger, time_ps, board, channel and amplitude, and optionally flags.
"""

import struct

import numpy as np
import pandas as pd

BANNER = "//" + "*" * 48 + "\n"


def make_hits(readings, channels=None, spacing_ps=10**9):
    """A trigger per row of `readings`, and a hit for each value above 0, 2 ns after the one before."""
    readings = np.asarray(readings)
    trigger, column = np.nonzero(readings)
    return pd.DataFrame(
        {
            "trigger": trigger,
            "time_ps": (trigger + 1) * spacing_ps + 2000 * column,
            "board": 0,
            "channel": column if channels is None else np.asarray(channels)[column],
            "amplitude": readings[trigger, column],
        }
    )


def _add_trigger_fields(hits):
    """Each hit with its trigger's time in µs, its hit count, and whether it is the first of them."""
    groups = hits.groupby(["trigger", "board"])["time_ps"]
    fields = groups.transform("min") / 1e6, groups.transform("size"), groups.cumcount() == 0
    return zip(*(hits[name] for name in ("trigger", "board", "channel", "amplitude")), *fields, strict=True)


def encode_janus_csv(hits, release=4):
    if release == 4:
        header = f" {BANNER}//Board:5202\n//Janus_Release 4.2.0\n//Acquisition_Mode:Spectroscopy\n{BANNER}TStamp,"
    else:
        header = "Janus 5202 Release 3.2.0\nSpect mode\nEnergy Histo Bin Number = 8192\nTStamp_us,"
    header += "Trg_Id,Board_Id,Num_hits,ChannelMask,CH_Id,Data_type,PHA_LG,PHA_HG\n"
    rows = _add_trigger_fields(hits)
    return header + "".join(f"{t:.3f},{i},{b},{n},0x68200,{c},0x1,{a},-1\n" for i, b, c, a, t, n, _ in rows)


def encode_janus_text(hits, release=3):
    """High gain is ten times low gain."""
    lines = [f"{BANNER}// File Format Version 3.1\n// Acquisition Mode: Spectroscopy\n{BANNER}"]
    if release == 3:
        lines.append("       Tstamp_us        TrgID   Brd  Ch       LG       HG\n")
    else:
        lines.append("Brd  Ch       LG       HG        Tstamp_us        TrgID\t\tNHits\n")
    for trigger, board, channel, amplitude, time, count, is_first in _add_trigger_fields(hits):
        values = f"{channel:02d} {amplitude:8d} {10 * amplitude:8d} "
        if release == 3:
            lines.append(f"{f'{time:16.3f} {trigger:12d}' if is_first else '':29}    {board:02d}  {values}\n")
        else:
            lines.append(f"{board:3d}  {values}" + f"{time:16.3f} {trigger:12d}\t\t{count}" * is_first + "\n")
    return "".join(lines)


def _iterate_records(hits):
    flags = hits["flags"] if "flags" in hits else np.full(len(hits), 0x4000)
    return zip(*(hits[name] for name in ("board", "channel", "time_ps", "amplitude")), flags, strict=True)


def encode_compass_binary(hits, fields=0x5, samples=(3,)):
    """`fields` is the header's last digit. Waveforms take their lengths from `samples` cyclically."""
    parts = [struct.pack("<H", 0xCAE0 | fields)]
    for index, (board, channel, time, amplitude, flags) in enumerate(_iterate_records(hits)):
        length = samples[index % len(samples)]
        parts += [
            struct.pack("<HHQ", board, channel, time),
            struct.pack("<H", amplitude) * bool(fields & 1),
            struct.pack("<d", amplitude * 0.5) * bool(fields & 2),
            struct.pack("<H", amplitude // 2) * bool(fields & 4),
            struct.pack("<I", flags),
            (struct.pack("<BI", 1, length) + b"\xb9\x0a" * length) * bool(fields & 8),
        ]
    return b"".join(parts)


def encode_compass_csv(hits, samples=None):
    header = "BOARD;CHANNEL;TIMETAG;ENERGY;ENERGYSHORT;FLAGS" + (";PROBE_CODE;SAMPLES" if samples else "")
    lines = [
        f"{b};{c};{t};{a};{a // 2};{flags:#x}" + (";1" + ";2745" * samples[n % len(samples)] if samples else "")
        for n, (b, c, t, a, flags) in enumerate(_iterate_records(hits))
    ]
    return "\n".join([header, *lines, ""])
