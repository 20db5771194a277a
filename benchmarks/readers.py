"""Importing genotypes, against bio2zarr, PLINK 2 and bed-reader.

bio2zarr's `vcf2zarr` and `plink2` are timed if they are on the PATH. bio2zarr takes minutes for the
larger panel, so it is timed there only if BIO2ZARR_AT_ALL_SIZES is set.
"""

import os
import shutil
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import deflate
import numpy as np
from bed_reader import open_bed

import gpdask as gp
from benchmarks.harness import CORES, header, measure, row
from gpdask.data.simulation import SimulatedPanel

LINES, SIZES, MISSING = 3000, (50_000, 500_000), 0.02
DISTINCT = 10_000
"""Markers that are simulated. Repeating them is unseen by a compressor with a 32 KB window."""
BGZF_BLOCK = 65280
IDS = [f"line{number}" for number in range(LINES)]


def simulate():
    panel = SimulatedPanel(LINES, DISTINCT, 30, False, MISSING)
    return np.concatenate([block.calls for block in panel.source().blocks])


def spelled(calls, words, separator):
    """A row of text for each row of calls. The last word is for a missing call."""
    cells = np.array([separator + word for word in words], "S4")
    return [cells[row].tobytes().replace(b"\0", b"") for row in calls]


def marker_rows(bodies, markers, labels):
    for first in range(0, markers, 1000):
        numbers = range(first, first + 1000)
        yield b"".join(labels(n).encode() + bodies[n % DISTINCT] + b"\n" for n in numbers)


def bgzf_block(data):
    body = deflate.deflate_compress(data, 6)
    head = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0" + struct.pack("<H", len(body) + 25)
    return head + body + struct.pack("<II", deflate.crc32(data), len(data))


def write_vcf(path, calls, markers):
    ids = [f"line{number}" for number in range(calls.shape[1])]
    top = (
        '##fileformat=VCFv4.2\n##contig=<ID=1>\n##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
        + "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *ids])
    )
    bodies = spelled(calls, ["0/0", "0/1", "1/1", "./."], "\t")
    labels = "1\t{0}\tsnp{0}\tA\tG\t.\t.\t.\tGT".format
    with path.open("wb") as file, ThreadPoolExecutor(CORES) as pool:
        file.write(bgzf_block(top.encode() + b"\n"))
        for text in marker_rows(bodies, markers, lambda number: labels(number + 1)):
            blocks = (text[i : i + BGZF_BLOCK] for i in range(0, len(text), BGZF_BLOCK))
            file.writelines(pool.map(bgzf_block, blocks))
        file.write(bgzf_block(b"")[:16] + b"\x1b\0\x03" + bytes(9))


def write_hapmap(path, calls, markers):
    top = "rs# alleles chrom pos strand assembly# center protLSID assayLSID panelLSID QCcode"
    labels = ("snp{0}\tA/G\t1\t{0}\t+" + "\tNA" * 6).format
    with path.open("wb") as file:
        file.write("\t".join([*top.split(), *IDS]).encode() + b"\n")
        file.writelines(
            marker_rows(spelled(calls, ["AA", "AG", "GG", "NN"], "\t"), markers, labels)
        )


def write_markers_in_rows(path, calls, markers):
    with path.open("wb") as file:
        file.write(",".join(["marker", *IDS]).encode() + b"\n")
        file.writelines(
            marker_rows(spelled(calls, ["0", "1", "2", "NA"], ","), markers, "snp{}".format)
        )


def write_markers_in_columns(path, calls, markers):
    with path.open("wb") as file:
        file.write(",".join(["line", *map("snp{}".format, range(markers))]).encode() + b"\n")
        for name, body in zip(IDS, spelled(calls.T, ["0", "1", "2", "NA"], ","), strict=True):
            file.write(name.encode() + body * (markers // DISTINCT) + b"\n")


def write_bed(path, calls, markers):
    codes = np.array([3, 2, 0, 1], np.uint8)[calls].reshape(DISTINCT, -1, 4)
    packed = (codes << np.array([0, 2, 4, 6], np.uint8)).sum(axis=2, dtype=np.uint8).tobytes()
    path.write_bytes(b"\x6c\x1b\x01" + packed * (markers // DISTINCT))
    path.with_suffix(".fam").write_text("".join(f"0 {name} 0 0 0 -9\n" for name in IDS))
    path.with_suffix(".bim").write_text(
        "".join(map("1\tsnp{0}\t0\t{0}\tG\tA\n".format, range(markers)))
    )


FILES = {
    "bgzipped VCF": ("panel.vcf.gz", write_vcf),
    "HapMap": ("panel.hmp.txt", write_hapmap),
    "CSV, markers in rows": ("rows.csv", write_markers_in_rows),
    "CSV, markers in columns": ("columns.csv", write_markers_in_columns),
    "PLINK .bed": ("panel.bed", write_bed),
}


def ours(path):
    """Each call leaves a store of its own, so that removing one is not timed."""
    return str(gp.import_genotypes(path, path.parent / f"{time.time_ns()}.zarr").name)


def bed_reader(path, dtype):
    with open_bed(path, num_threads=CORES) as bed:
        details = bed.iid, bed.sid, bed.chromosome, bed.bp_position, bed.allele_1, bed.allele_2
        for first in range(0, bed.sid_count, SIZES[0]):
            bed.read(np.s_[:, first : first + SIZES[0]], dtype)
    return len(details)


def command_seconds(*command):
    start = time.perf_counter()
    subprocess.run([*map(str, command)], check=True, capture_output=True)
    return time.perf_counter() - start


def peers(path, markers):
    if path.suffix == ".bed":
        for dtype in ("float32", "int8"):
            yield f"bed-reader, to {dtype}", measure(bed_reader, path, dtype).seconds
    if not path.name.endswith(".vcf.gz"):
        return
    if shutil.which("vcf2zarr") and (markers == SIZES[0] or os.getenv("BIO2ZARR_AT_ALL_SIZES")):
        # With an index, it can share the file among its processes.
        subprocess.run(["tabix", path], check=True) if shutil.which("tabix") else None
        yield "bio2zarr", command_seconds("vcf2zarr", "convert", "-Qp", CORES, path, f"{path}.vcz")
    if shutil.which("plink2"):
        yield "PLINK 2", command_seconds("plink2", "--vcf", path, "--threads", CORES, "--out", path)


def run(folder):
    calls = simulate()
    expected = np.where(calls < 0, np.nan, calls).T
    header("Markers", "Format", "File", "gpdask", "Peak memory", "Peers, and their time over ours")
    for markers in SIZES:
        for name, (file_name, write) in FILES.items():
            (work := folder / "work").mkdir()
            write(path := work / file_name, calls, markers)
            os.sync()
            we = measure(ours, path, repeats=3 if markers == SIZES[0] else 1)
            last = gp.open_genotypes(we.result).select(markers=slice(-DISTINCT, None))
            np.testing.assert_array_equal(last.to_frame(), expected)
            others = (
                f"{peer} {t:.2f} s ({t / we.seconds:.2f}x)" for peer, t in peers(path, markers)
            )
            row(
                f"{markers:,}",
                name,
                f"{path.stat().st_size / 1e6:,.0f} MB",
                f"{we.seconds:.2f} s",
                f"{we.peak_gigabytes:.2f} GB",
                "; ".join(others),
            )
            shutil.rmtree(work)
