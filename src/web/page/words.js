// Numbers, times and names as a person would write them. Times are in UTC, as in the alerts.

export const VERDICTS = {
  critical: "Critical",
  warning: "Warning",
  stale: "Stale",
  insufficient: "Too few events",
  waiting: "Not checked",
  unreachable: "No connection",
  ok: "OK",
};

const METRIC_NAMES = new Map(
  Object.entries({
    retrain: "retraining advice",
    ece: "calibration error",
    f1: "F1",
    roc_auc: "ROC AUC",
    mae: "MAE",
    mse: "MSE",
    rmse: "RMSE",
    mape: "MAPE",
    psi: "PSI",
    ndcg_at_k: "NDCG at k",
    brier: "Brier score",
    jensen_shannon: "Jensen-Shannon",
    kolmogorov_smirnov: "Kolmogorov-Smirnov",
    pca_reconstruction_error: "PCA reconstruction error",
    pca_explained_variance: "PCA explained variance",
    pca_rotation: "PCA rotation",
  }),
);

/** For driftline's own names, such as `feature_drift`. */
export function title(name) {
  const [, source, bare] = name.match(/^(?:(estimated|anchor)_)?(.*)$/);
  const text = (source ? `${source} ` : "") + (METRIC_NAMES.get(bare) ?? bare.replaceAll("_", " "));
  return text[0].toUpperCase() + text.slice(1);
}

export function number(value, digits = 3) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-4 || size >= 1e15)) return value.toExponential(digits - 1);
  const rounding = size >= 10 ** digits ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits };
  return (value + 0).toLocaleString("en-US", rounding);
}

/** Numbers with the digits that it takes to tell them apart. */
export function distinct(values) {
  let digits = 3;
  const written = () => values.map((value) => number(value, digits));
  while (digits < 15 && new Set(written()).size < new Set(values).size) digits += 1;
  return written();
}

export const percent = (share) => `${number(share < 1e-6 ? 0 : 100 * share, share > 0.995 && share < 1 ? 4 : 2)}%`;

export const hundredths = (value) => value.toFixed(2).replace("-0.00", "0.00");

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function shortened(text, length) {
  const letters = [...text];
  return letters.length > length ? `${letters.slice(0, length - 1).join("")}…` : text;
}

/** The two largest units, such as `1h 30m`. */
export function duration(millis) {
  const seconds = Math.round(Math.max(millis, 0) / 1000);
  const days = seconds < 2 * 86400 ? 0 : Math.floor(seconds / 86400);
  const amounts = [days, Math.floor(seconds / 3600) - 24 * days, Math.floor(seconds / 60) % 60, seconds % 60];
  const first = amounts.findIndex((amount) => amount > 0);
  const parts = amounts.map((amount, unit) => amount > 0 && unit <= first + 1 && `${amount}${"dhms"[unit]}`);
  return parts.filter((part) => part).join(" ") || "0s";
}

const DAY_FORMAT = new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", day: "numeric", month: "short" });

export const day = (time) => DAY_FORMAT.format(new Date(time));

export const clock = (time) => new Date(time).toISOString().slice(11, 19).replace(/:00$/, "");

export const moment = (time) => `${day(time)} ${clock(time)}`;

export const dated = (time) => `${day(time)} ${new Date(time).getUTCFullYear()}, ${clock(time)} UTC`;

export const between = (start, end) => duration(Date.parse(end) - Date.parse(start));

/** In whole minutes, since the page is not redrawn for less. */
export function age(time, now) {
  const minutes = Math.floor((Date.parse(now) - Date.parse(time)) / 60e3);
  return minutes < 1 ? "under 1m" : duration(minutes * 60e3);
}

export const windowText = (span) => `${counted(span.events, "event")} in ${between(span.start, span.end)}`;

export const versionText = (version) => (version ? `version ${version}` : "no version");

export const segmentOf = (alert) => Object.entries(alert.segment)[0]?.join("=") ?? null;

export const limitsText = (lower, upper) =>
  [lower != null && `under ${number(lower)}`, upper != null && `over ${number(upper)}`].filter(Boolean).join(" or ");
