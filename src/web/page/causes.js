// The ranked causes, each beside a drawing of what changed.

import { html } from "./dom.js";
import { badge, dotted, legend, note, paged, section } from "./parts.js";
import { correlationChart } from "./pca.js";
import { portraitChart } from "./portrait.js";
import { ratioChart, seriesChart } from "./series.js";
import { between, clock, counted, distinct, moment, segmentOf, title, windowText } from "./words.js";

export const sidesLegend = () =>
  legend(["reference", "reference"], ["current", "window"], ["drifting", "window, drifting"]);

export const placeText = (alert) => dotted(alert.version != null && `version ${alert.version}`, segmentOf(alert));

function onsetText({ onset, opened_at }) {
  if (!onset) return `fired ${moment(opened_at)}`;
  if (onset.shape === "from_the_start") return "there from the start";
  return `began ${onset.shape === "sudden" ? "suddenly" : "gradually"} ${moment(onset.began_at)}`;
}

/** The latest check's drawings of a standing incident's leading cause. */
function latestEvidence(model, alert) {
  const version = model.versions.find((known) => known.version === alert.version);
  const columns = alert.causes[0]?.columns ?? [];
  const portraits = version ? [...version.columns.map((column) => column.portrait), ...version.segments] : [];
  const isBlamed = (portrait) =>
    columns.length === 1 && portrait?.column === columns[0] && portrait.segment === segmentOf(alert);
  const pairs = version?.projections.flatMap((projection) => projection.pairs) ?? [];
  const correlation = pairs.find((pair) => pair.columns.every((column, index) => column === columns[index]));
  return { alert, portrait: portraits.find(isBlamed), correlation };
}

function drawing({ alert, portrait, correlation }, timeline) {
  if (correlation) return correlationChart(correlation);
  // The history follows the whole model only.
  const followed = segmentOf(alert) === null ? timeline.series : [];
  // A cause names its group of columns only in words.
  const isOf = (cause, { metric, column }) =>
    metric === cause.metric && (!column || cause.summary.includes(` of ${column} `));
  const series = alert.causes.flatMap((cause) => followed.filter((one) => isOf(cause, one)))[0];
  if (series)
    return [note(title(series.metric), series.column && ` of ${series.column}`), seriesChart(timeline, series)];
  const isCoarse = portrait?.segment && portrait.axis.edges;
  return portrait && [portraitChart(portrait, true), isCoarse && note("Each bar has about a tenth of the reference.")];
}

const ADVICE = new Map([
  ["mend_pipeline", "Mend the pipeline. Do not retrain yet."],
  ["recalibrate", "Recalibrate the scores. They still rank as well as before."],
  ["retrain", "Retrain the model."],
]);

/** The first cause of advice is the action with its command, and the others are the metrics that agree. */
function leadingLines(alert) {
  const [leading] = alert.causes;
  if (!leading) return html("p.lead", {}, alert.summary);
  if (alert.kind === "retrain")
    return [html("p.lead", {}, ADVICE.get(leading.metric) ?? alert.summary), html("code", {}, leading.summary)];
  const [value, threshold] = distinct([leading.value, leading.threshold]);
  return [html("p.lead", {}, leading.summary), note(`${title(leading.metric)} ${value}, threshold ${threshold}`)];
}

/** An anchor check and a validator judge no window of events. */
function spanText({ kind, window: span }) {
  if (kind === "anchor") return `${counted(span.events, "row")} sent ${moment(span.end)}`;
  const judged = kind === "validator" ? counted(span.events, "verdict") : windowText(span);
  return `${judged} up to ${clock(span.end)}`;
}

/** `episode` has an alert, and may have a portrait, a correlation and a time of resolution. */
export function causeCard(episode, timeline, rank) {
  const { alert, resolved_at } = episode;
  const [leading, ...others] = alert.causes;
  // The causes of a fall in quality all end in the same remark.
  const remark = (alert.kind === "retrain" ? others[0] : leading)?.summary.match(/; .*$/)?.[0] ?? "";
  const lasted = resolved_at && `lasted ${between(alert.opened_at, resolved_at)}`;
  const story = html(
    "div",
    {},
    html(
      "header",
      {},
      rank && html("span.rank", {}, `${rank}`),
      badge(alert.severity, title(alert.kind)),
      note(placeText(alert)),
    ),
    leadingLines(alert),
    note(spanText(alert)),
    note(dotted(onsetText(alert), lasted, alert.previous && `last seen ${moment(alert.previous.last_resolved_at)}`)),
    others.length > 0 &&
      html(
        "ul",
        {},
        others.slice(0, 3).map((cause) => html("li", {}, cause.summary.replace(remark, ""))),
      ),
    others.length > 3 &&
      note(
        `Also ${others
          .slice(3)
          .map((cause) => cause.columns.join(" and ") || title(cause.metric))
          .join(", ")}`,
      ),
  );
  const trend = episode.portrait?.segment === null && ratioChart(timeline, episode.portrait.column);
  const drawings = [trend && html("div.trend", {}, trend), html("div", {}, drawing(episode, timeline))];
  return html("article.card.cause", {}, html("div", {}, story, drawings));
}

export function causesSection(model, timeline) {
  const episodes = model.backtest ? model.history.incidents : model.incidents;
  if (episodes.length === 0) return null;
  const [shown, more] = paged("causes-shown", episodes, 4, 10);
  const card = (one, index) => causeCard(model.backtest ? one : latestEvidence(model, one), timeline, index + 1);
  return section("causes", "Causes", sidesLegend(), html("div.causes", {}, shown.map(card)), more);
}
