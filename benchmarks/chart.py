"""The bar chart of `events.py`, as SVG that reads on a light or a dark page."""

PANEL, ROW, LABEL, VALUE = 420, 18, 76, 44


def draw(panels, path):
    """`panels` has microseconds by contender, for each title. All share one scale."""
    longest = max(cost for costs in panels.values() for cost in costs.values())
    height = ROW * (2 + max(map(len, panels.values())))
    parts = []
    for number, (title, costs) in enumerate(panels.items()):
        x, y = number % 2 * PANEL, number // 2 * height + ROW
        parts.append(f'<text x="{x}" y="{y}" font-weight="bold">{title}, µs of CPU</text>')
        for row, (name, cost) in enumerate(sorted(costs.items(), key=lambda item: item[1]), 1):
            width, top = round(cost / longest * (PANEL - LABEL - VALUE)), y + row * ROW
            color = "#2f81f7" if name == "luma" else "#9198a1"
            parts += [
                f'<text x="{x}" y="{top}">{name}</text>',
                f'<path d="M{x + LABEL} {top - 4}h{width}" stroke="{color}" stroke-width="13"/>',
                f'<text x="{x + LABEL + width + 5}" y="{top}">{cost:.0f}</text>',
            ]
    size = f'width="{2 * PANEL}" height="{(len(panels) + 1) // 2 * height}"'
    style = 'font-family="sans-serif" font-size="13" fill="#768390"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>'
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join([opening, *parts, "</svg>\n"]), "utf-8")
