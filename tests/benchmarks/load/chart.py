"""The manual's chart: a panel of bars for each target, each on a scale of its own from zero."""

from xml.sax.saxutils import escape

from tests.benchmarks.load.figures import BACKSTAY
from tests.benchmarks.load.tables import shown
from tests.benchmarks.load.targets import TARGETS

_COLUMNS = 2
_MARGIN = 24
_PANEL_WIDTH = 420
_NAME_WIDTH = 96
_LONGEST_BAR = 220
_ROW_HEIGHT = 22
_TITLE_HEIGHT = 48

# It brings its own background, since a page's theme need not be the one that the browser prefers.
_STYLE = """
svg { --back: #ffffff; --ink: #1f2328; --faint: #59636e; --ours: #0969da; --theirs: #9aa4af }
@media (prefers-color-scheme: dark) {
  svg { --back: #0d1117; --ink: #f0f6fc; --faint: #9198a1; --ours: #4493f8; --theirs: #656c76 }
}
text { font: 13px system-ui, sans-serif; fill: var(--ink) }
.title { font-weight: 600 }
.note { fill: var(--faint); font-weight: 400 }
.back { fill: var(--back) }
.ours { fill: var(--ours) }
.theirs { fill: var(--theirs) }
"""


def _bars(target, systems):
    """Backstay's first. Where the peers had an easier workload, each bar says which it had."""
    bars = []
    for name, figures in systems.items():
        value = target.ours(figures) if name == BACKSTAY else target.theirs(figures)
        workload = target.workload if name == BACKSTAY else target.peer_workload
        if value is not None:
            bars.append((name, value, f"({workload})" if target.peer_workload else ""))
    return bars


def _panel(target, bars):
    title = escape(f"{target.workload}: {target.title}")
    hint = " (more is better)" if target.more_is_better else ""
    yield f'<text class="title" y="14">{title}<tspan class="note">{hint}</tspan></text>'
    most = max(value for _, value, _ in bars) or 1
    for row, (name, value, note) in enumerate(bars):
        top, length = 24 + row * _ROW_HEIGHT, round(_LONGEST_BAR * value / most, 1)
        kind = "ours" if name == BACKSTAY else "theirs"
        yield f'<text y="{top + 13}">{escape(name)}</text>'
        yield f'<rect class="{kind}" x="{_NAME_WIDTH}" y="{top}" width="{length}" height="16"/>'
        label = f'{shown(value, target.unit)} <tspan class="note">{note}</tspan>'
        yield f'<text x="{_NAME_WIDTH + length + 6:g}" y="{top + 13}">{label}</text>'


def draw(systems):
    # A panel that lacked a system would compare nothing.
    panels = [
        (target, bars) for target in TARGETS if len(bars := _bars(target, systems)) == len(systems)
    ]
    panel_height = _TITLE_HEIGHT + _ROW_HEIGHT * len(systems)
    width = 2 * _MARGIN + _COLUMNS * _PANEL_WIDTH
    height = _MARGIN + -(-len(panels) // _COLUMNS) * panel_height
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
        f'width="{width}" height="{height}" role="img">',
        f"<title>{escape(', '.join(systems))} under the benchmark's workloads</title>",
        f"<style>{_STYLE}</style>",
        '<rect class="back" width="100%" height="100%" rx="6"/>',
    ]
    for number, (target, bars) in enumerate(panels):
        row, column = divmod(number, _COLUMNS)
        left, top = _MARGIN + column * _PANEL_WIDTH, _MARGIN + row * panel_height
        lines += [f'<g transform="translate({left} {top})">', *_panel(target, bars), "</g>"]
    return "\n".join([*lines, "</svg>", ""])
