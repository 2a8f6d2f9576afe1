// Figures as people read them.

const two = (number) => String(number).padStart(2, "0");

export const clock = (seconds) => `${two(Math.floor(seconds / 60))}:${two(seconds % 60)}`;
export const when = (tick, live) => (live ? clock(tick) : `step ${tick}`);
export const span = (ticks, live) => (live ? clock(ticks) : `${ticks} step${ticks === 1 ? "" : "s"}`);
export const percent = (share) => `${Math.round(share * 100)}%`;
export const figure = (value) => String(Math.abs(value) >= 100 ? Math.round(value) : Number(value.toPrecision(2)));
export const score = (value) => (value == null ? "–" : value.toFixed(2));
export const date = (iso) => new Date(iso).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const timeOfDay = (iso) => new Date(iso).toLocaleTimeString([], { hourCycle: "h23" });
