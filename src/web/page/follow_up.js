// The latest figures of the anchor check, the review queue and the verdicts on it.

import { html } from "./dom.js";
import { dotted, figureTable, note, section } from "./parts.js";
import { moment, versionText } from "./words.js";

function followUpCard({ version, window: span, figures }) {
  const subjects = { anchor: "Anchor check", review: "Review queue" };
  const subject = subjects[figures[0].metric.split("_")[0]] ?? "Verdicts";
  return html(
    "div.card",
    {},
    html(
      "header",
      {},
      html("h3", {}, dotted(subject, version != null && versionText(version))),
      note(moment(span.end)),
    ),
    figureTable(figures),
  );
}

export function followUpSection({ followed_up }) {
  const cards = followed_up.filter(({ figures }) => figures.length > 0).map(followUpCard);
  return cards.length > 0 && section("follow-up", "Anchor and review", null, html("div.causes", {}, cards));
}
