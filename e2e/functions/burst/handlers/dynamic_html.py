"""Renders a page of orders."""

import json
from pathlib import Path

import jinja2

PAGE = jinja2.Environment(autoescape=True).from_string("""<!doctype html>
<title>Orders</title>
<table>
{% for order in orders | sort(attribute="customer") %}
  <tr class="{{ loop.cycle('odd', 'even') }}">
    <td>{{ order.customer | title }}<td>{{ "%.2f" | format(order.total) }}
{% endfor %}
</table>
<p>In all: {{ orders | sum(attribute="total") | round(2) }}""")


def handle(inputs: Path) -> object:
    return {"html": PAGE.render(orders=json.loads((inputs / "orders.json").read_bytes()))}
