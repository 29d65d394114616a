// One model: its verdict, then its quality, then the causes, and then the evidence.

import { causesSection, placeText } from "./causes.js";
import { columnsSection } from "./columns.js";
import { comparisonSection } from "./comparison.js";
import { html } from "./dom.js";
import { followUpSection } from "./follow_up.js";
import { heatMap } from "./heat.js";
import { incidentsSection } from "./incidents.js";
import { dotted, legend, note, section, sign, switcher, timeAxis, verdictRibbon } from "./parts.js";
import { pcaCard } from "./pca.js";
import { qualitySection } from "./quality.js";
import { reliabilityCard } from "./reliability.js";
import { seriesCard } from "./series.js";
import { chosen } from "./state.js";
import { VERDICTS, age, counted, dated, duration, moment, number, title, versionText, windowText } from "./words.js";

/** Why the verdict may say less than it seems to. */
function caveats(model, now) {
  const { backtest, stale, verdict, versions, checked_at } = model;
  if (backtest) {
    const unjudged = backtest.checks - backtest.judged_checks;
    return [
      unjudged > 0 && `${number(unjudged)} of ${counted(backtest.checks, "check")} had too few events to judge.`,
      backtest.rejected > 0 && `${counted(backtest.rejected, "row")} of the files could not be read as events.`,
    ];
  }
  const unjudged = versions.filter((version) => !version.judged && verdict !== "insufficient");
  return [
    stale &&
      `The last check is ${age(checked_at, now)} old, and one is due every ${model.check_every}. All below is as it was then.`,
    verdict === "ok" &&
      model.window?.events === 0 &&
      "The latest window is empty, so the verdict rests on longer ones.",
    !checked_at && verdict !== "waiting" && "No check of its events has run yet.",
    unjudged.length > 0 && `Too few events to judge: ${unjudged.map(versionName).join(", ")}.`,
  ];
}

function facts(model) {
  const { backtest, standing, checked_at, incident } = model;
  if (backtest) {
    const incidents = `${counted(backtest.incidents, "incident")}, ${standing} standing at the end`;
    const span = `${dated(backtest.first_check)} to ${dated(checked_at)}`;
    return dotted(
      backtest.incidents > 0 && incidents,
      `${counted(backtest.events, "event")} in ${counted(backtest.checks, "check")}`,
      span,
    );
  }
  const alert = model.incidents.find((known) => known.incident === incident);
  return dotted(
    alert && dotted(title(alert.kind), placeText(alert), `since ${moment(alert.opened_at)}`),
    standing > 1 && `${standing} incidents stand`,
    model.window && windowText(model.window),
    checked_at && `checked ${dated(checked_at)}`,
  );
}

function verdictSection(model, now, timeline) {
  const { verdict } = model;
  return html(
    `section.card.verdict.${verdict}${model.stale ? ".dated" : ""}`,
    { id: "verdict" },
    html("h1", {}, html("span.word", {}, sign(verdict), VERDICTS[verdict]), html("span.name", {}, model.model)),
    html("p.headline", {}, model.summary),
    note(facts(model)),
    caveats(model, now).map((caveat) => caveat && html("p.caveat", {}, caveat)),
    timeline?.verdicts.length > 0 && [verdictRibbon(timeline), timeAxis(timeline)],
  );
}

const versionName = ({ version }) => versionText(version);

const SERIES_ORDER = [
  "accuracy",
  "mae",
  "ndcg_at_k",
  "roc_auc",
  "rmse",
  "ece",
  "mean_confidence",
  "pca_reconstruction_error",
  "events",
];

function timeSection(history, range) {
  const timeline = history[range];
  const length = (name) => duration(history[name].step_ms * history[name].verdicts.length);
  const ranges = ["recent", "long"].map((name) => [name, `Last ${length(name)}`]);
  const place = ({ metric }) =>
    2 * SERIES_ORDER.indexOf(metric.replace("estimated_", "")) + Number(metric.startsWith("estimated_"));
  const key = legend(
    ["trace", "value"],
    ["band", "3 standard errors"],
    ["threshold", "threshold"],
    ["alerted", "alerting"],
  );
  return section(
    "time",
    "Over time",
    [key, ranges[0][1] !== ranges[1][1] && switcher("range", ranges, range)],
    heatMap(timeline),
    html(
      "div.cards",
      {},
      timeline.series.toSorted((a, b) => place(a) - place(b)).map((series) => seriesCard(timeline, series)),
    ),
  );
}

function structureSection(model, { projections, reliability }) {
  const cards = [...projections.map(pcaCard), ...(reliability ? [reliabilityCard(reliability)] : [])];
  const subjects = [projections.length > 0 && "structure", reliability && "calibration"].filter(Boolean).join("_and_");
  const key = legend(["reference", "reference"], ["current", "window"]);
  return (
    cards.length > 0 &&
    section(
      "structure",
      title(subjects) + (model.backtest ? " at the last check" : ""),
      key,
      html("div.thirds", {}, cards),
    )
  );
}

export function modelPage(model, now) {
  const { history, versions } = model;
  if (!history) return verdictSection(model, now, null);
  const range = chosen("range", model.backtest ? "long" : "recent");
  const [timeline, blamed] = [history[range], model.incidents[0]];
  const withKey = (key) => versions.find((version) => versionName(version) === key);
  const version = withKey(chosen("version", blamed && versionName(blamed))) ?? versions[0];
  const names = versions.map((known) => [versionName(known), versionName(known)]);
  return [
    verdictSection(model, now, timeline),
    versions.length > 1 && html("p.versions", {}, switcher("version", names, versionName(version))),
    model.checked_at && qualitySection(model, version),
    causesSection(model, timeline),
    comparisonSection(model),
    followUpSection(model),
    timeline.verdicts.length > 0 && timeSection(history, range),
    version && [columnsSection(model, version, timeline), structureSection(model, version)],
    incidentsSection(history),
  ];
}
