// Draws the job's stages from /metrics and /readyz. Names and reasons only ever become text nodes.
"use strict";

let earlier = null;

function parse(text) {
  const series = [...text.matchAll(/^enrichd_(\w+)(?:\{(.*)\})? (\S+)$/gm)].map(([, name, labels, value]) => ({
    name,
    table: /table="((?:[^"\\]|\\.)*)"/.exec(labels ?? "")?.[1].replace(/\\(.)/g, "$1"),
    value: Number(value),
  }));
  const of = (name) => series.filter((one) => one.name === name);
  return {
    at: performance.now(),
    tables: (name) => [...new Set(of(name).map((one) => one.table))].sort(),
    sum: (name, table) => of(name).filter((one) => !table || one.table === table).reduce((sum, one) => sum + one.value, 0),
  };
}

function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

function draw(now, reasons) {
  const whole = (value) => Math.round(value).toLocaleString("en");
  const count = (name, table) => whole(now.sum(name, table));
  const rate = (name, table) =>
    earlier ? whole((Math.max(0, now.sum(name, table) - earlier.sum(name, table)) * 1000) / (now.at - earlier.at)) : "–";
  const age = (name, table) => (now.sum(name, table) ? `${whole(Math.max(0, Date.now() / 1000 - now.sum(name, table)))} s ago` : "–");
  const ratio = (part, all, scale, unit) => (all ? `${((part / all) * scale).toFixed(1)} ${unit}` : "–");
  const mean = (name, table) => ratio(now.sum(`${name}_sum`, table), now.sum(`${name}_count`, table), 1000, "ms");
  const card = (title, facts) => {
    const list = Object.entries(facts).flatMap(([name, value]) => [element("dt", name), element("dd", value)]);
    const node = element("article", element("h3", title), element("dl", ...list));
    node.classList.toggle("stalled", reasons.toLowerCase().split("\n").some((line) => line.startsWith(title.toLowerCase())));
    return node;
  };

  document.getElementById("read").replaceChildren(
    card("Kafka", {
      lag: count("kafka_lag"),
      partitions: count("kafka_assigned_partitions"),
      rebalances: count("kafka_rebalances_total"),
      "last commit": age("kafka_last_commit_timestamp_seconds"),
    }),
    ...now.tables("records_in_total").map((table) =>
      card(`source ${table}`, {
        "records a second": rate("records_in_total", table),
        records: count("records_in_total", table),
        skipped: count("records_skipped_total", table),
      })),
  );
  document.getElementById("enrich").replaceChildren(
    ...now.tables("lookup_hits_total").map((table) => {
      const hits = now.sum("lookup_hits_total", table);
      return card(`lookup ${table}`, {
        "hit ratio": ratio(hits, hits + now.sum("lookup_misses_total", table), 100, "%"),
        "without a match": count("lookup_unmatched_total", table),
        "rows cached": count("lookup_cache_rows", table),
        "mean query": mean("lookup_query_seconds", table),
        loaded: age("lookup_loaded_timestamp_seconds", table),
      });
    }),
    card("steps", { "rows filtered": count("rows_filtered_total"), "bad records": count("records_bad_total") }),
  );
  document.getElementById("write").replaceChildren(
    ...now.tables("rows_out_total").map((table) =>
      card(`sink ${table}`, {
        "rows a second": rate("rows_out_total", table),
        rows: count("rows_out_total", table),
        "mean flush": mean("sink_flush_seconds", table),
      })),
  );
  earlier = now;
}

function show(state, reasons) {
  Object.assign(document.getElementById("state"), { textContent: state, className: state });
  document.getElementById("reasons").textContent = reasons;
}

async function refresh() {
  try {
    const [metrics, readiness] = await Promise.all([fetch("metrics"), fetch("readyz")]);
    const reasons = readiness.ok ? "" : await readiness.text();
    draw(parse(await metrics.text()), reasons);
    show(readiness.ok ? "ready" : "stalled", reasons);
  } catch {
    show("unreachable", "The daemon does not answer. These are its last figures.");
  }
  setTimeout(refresh, 1000);
}

refresh();
