// Versions side by side: the verdict, and a table of differences for each pair.

import { html, svg } from "./dom.js";
import { badge, dotted, note, paged, section, table } from "./parts.js";
import { counted, distinct, moment, number, percent, title, versionText } from "./words.js";

const signed = (value) => `${value > 0 ? "+" : ""}${number(value)}`;

/** The interval against zero, which is in the middle. Each has a scale of its own. */
function intervalMark({ difference, interval: [lower, upper] }) {
  const reach = Math.max(-lower, upper) || 1;
  const x = (value) => 50 + (46 * value) / reach;
  return svg(
    lower > 0 || upper < 0 ? "svg.chart.interval.drifting" : "svg.chart.interval",
    { viewBox: "0 0 100 12", "aria-hidden": "true" },
    svg("path.ideal", { d: "M50 0v12" }),
    svg("path.line", { d: `M${x(lower)} 6H${x(upper)}` }),
    svg("circle.dot", { cx: x(difference), cy: 6, r: 2.5 }),
  );
}

function contrastRow(figure, deciding) {
  const { metric, values, difference, interval, better } = figure;
  return [
    html(metric === deciding ? "b" : "span", {}, title(metric)),
    ...distinct(values),
    signed(difference),
    interval ? interval.map(signed).join(" to ") : html("small", {}, "too early"),
    interval && intervalMark(figure),
    better != null && versionText(better),
  ];
}

function pairCard(pair, deciding) {
  const traffic = pair.shares.map((share, side) => [
    percent(share),
    html("small", {}, ` ${number(pair.events[side])}`),
  ]);
  const headings = ["Figure", ...pair.versions.map(versionText), "Difference", "95% interval", "", "Better"];
  const rows = pair.figures.map((figure) => contrastRow(figure, deciding));
  return html(
    "div.card.pair",
    {},
    note(
      dotted(
        `${counted(pair.checks, "check")} side by side`,
        `${moment(pair.from)} to ${moment(pair.to)}`,
        pair.labelled_to ? `labels to ${moment(pair.labelled_to)}` : "no labels yet",
        pair.over && "over",
      ),
    ),
    table(headings, [["Traffic", ...traffic, "", "", "", ""], ...rows]),
  );
}

export function comparisonSection({ comparison }) {
  if (!comparison) return null;
  const { winner, metric, summary, pairs } = comparison;
  const verdict = winner == null ? badge("waiting", "No winner") : badge("ok", "Winner");
  const [shown, more] = paged("pairs-shown", pairs, 3, 10);
  return section(
    "comparison",
    "Versions",
    html("p.sentence", {}, verdict, html("span", {}, summary)),
    shown.map((pair) => pairCard(pair, metric)),
    more,
  );
}
