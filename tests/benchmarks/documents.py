"""What the document service costs over its libraries, and what a text layer saves.

Every figure is of a second run, with the models loaded. The service's are from the request to the
result. OCR of the text PDF is sampled: its first pages are recognised, and the time is scaled up.
"""

import argparse
import multiprocessing
import os
import random
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from importlib.resources import files
from pathlib import Path

import pypdfium2

from document_service.orders import FAST, Order
from tests.documents.scans import ENGLISH, LEFT, RIGHT, Sheet, accuracy, saved
from tests.documents.support import FAST as OPERATION
from tests.documents.support import output_of, result
from tests.knowledge.support import pdf
from tests.support.mesh import Mesh

WORDS = " ".join(ENGLISH + LEFT + RIGHT).split()
CORES = os.cpu_count()


def sheet(seed):
    """A4, with 40 lines of 13 words."""
    words = random.Random(seed)
    lines = [" ".join(words.choices(WORDS, k=13)) for _ in range(40)]
    return Sheet(595, 842).write(lines, 60, 70)


@cache
def rapidocr():
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from rapidocr import RapidOCR

    models = files("rapidocr") / "models"
    settings = {
        "Det.model_path": str(models / "PP-OCRv6_det_small.onnx"),
        "Cls.model_path": str(models / "ch_ppocr_mobile_v2.0_cls_mobile.onnx"),
        "Rec.model_path": str(models / "PP-OCRv6_rec_small.onnx"),
        "EngineConfig.onnxruntime.intra_op_num_threads": 1,
        "Global.log_level": "error",
    }
    return RapidOCR(params=settings)


def by_rapidocr(path, number):
    page = pypdfium2.PdfDocument(path)[number - 1]
    return rapidocr()(page.render(scale=FAST.dpi / 72).to_numpy()).txts


def by_pipeline(path, number):
    from document_service.reading.pipeline import recognise

    return recognise(Order(str(path), "PDF", FAST), number)


def directly(read, path, pages):
    """With a process for each core, as the service has."""
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(partial(read, path), [1] * CORES))
        began = time.perf_counter()
        cpu = sum(pool.map(partial(cpu_seconds, read, path), range(1, pages + 1)))
        return time.perf_counter() - began, cpu


def cpu_seconds(read, *arguments):
    began = time.process_time()
    read(*arguments)
    return time.process_time() - began


def served(api, source, **options):
    began = time.perf_counter()
    output = output_of(api.start({"source": source, **options}, OPERATION, runtime="document"))
    return time.perf_counter() - began, output


def spent(service):
    """The CPU seconds and the megabytes of the service and its workers."""
    lists = Path(f"/proc/{service}/task").glob("*/children")
    seconds = megabytes = 0
    for pid in (service, *(pid for each in lists for pid in each.read_text().split())):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        seconds += (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
        megabytes += int(fields[21]) * os.sysconf("SC_PAGESIZE") / 1e6
    return seconds, megabytes


def measure(mesh, folder, pages, text_pages):
    api, service = mesh.admin, mesh.pid("document-service")
    sheets = [sheet(seed) for seed in range(max(pages, text_pages))]
    (path := folder / "scan.pdf").write_bytes(saved("PDF", *(s.scan() for s in sheets[:pages])))
    scan, typed = api.upload(path.read_bytes()), api.upload(pdf(*sheets[:text_pages]))

    served(api, scan, pages=f"1-{CORES}")
    cpu_before, memory_before = spent(service)
    seconds, output = served(api, scan)
    cpu, memory = spent(service)
    texts = result(api, output, "text").decode().split("\f")
    worst = min(accuracy(texts[n], [each[0] for each in sheets[n].texts]) for n in range(pages))
    print(f"A scan of {pages} pages: {seconds:.1f} s, and {worst:.2%} right on its worst page")
    print(f"  cores in use: {(cpu - cpu_before) / seconds:.2f} of {CORES}")
    print(f"  memory: {memory_before:.0f} MB before it, {memory:.0f} MB after")
    for name, read in ("its own pipeline", by_pipeline), ("RapidOCR as it comes", by_rapidocr):
        direct, its_cpu = directly(read, path, pages)
        more = f"{seconds / direct - 1:+.1%} time, {(cpu - cpu_before) / its_cpu - 1:+.1%} CPU"
        print(f"  against {name} ({direct:.1f} s): {more}")

    served(api, typed)
    parsed, _ = served(api, typed)
    recognised = served(api, typed, pages=f"1-{pages}", textLayer=False)[0] * text_pages / pages
    print(f"A text PDF of {text_pages} pages: {parsed:.2f} s")
    print(f"  by OCR, from {pages} pages: {recognised:.0f} s, or {recognised / parsed:.0f} times")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=8, help="of the scan, and of the sample")
    parser.add_argument("--text-pages", type=int, default=200)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as name,
        Mesh(Path(name), BACKSTAY_RUNTIMES="documents", MODEL_URL="") as mesh,
    ):
        measure(mesh, Path(name), options.pages, options.text_pages)


if __name__ == "__main__":
    main()
