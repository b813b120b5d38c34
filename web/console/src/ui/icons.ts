/** Strokes on a grid of 24. */
const circle = "M3 12a9 9 0 1 0 18 0a9 9 0 1 0-18 0";

export const icons = {
  alert: "M12 4 2.5 20h19zM12 10v4M12 17v.1",
  attach:
    "m19 11-7.5 7.5a4.6 4.6 0 0 1-6.5-6.5l8-8a3 3 0 0 1 4.3 4.3l-7.8 7.8a1.4 1.4 0 0 1-2-2L14.5 7",
  book: "M5 19V6a2 2 0 0 1 2-2h12v13H7a2 2 0 0 0 0 4h12M9 8h6",
  chart: "M4 4v16h16M9 16v-4M13 16V7M17 16v-6",
  chat: "M6 4h12a3 3 0 0 1 3 3v7a3 3 0 0 1-3 3h-7l-5 4v-4a3 3 0 0 1-3-3V7a3 3 0 0 1 3-3",
  check: "m5 12.5 4.5 4.5L19 7",
  clock: `${circle}M12 7v5l3 2`,
  close: "M6 6l12 12M18 6 6 18",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  document: "M14 3H6v18h13V8zM14 3v5h5M9 13h7M9 17h5",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  engine: "M7 7h10v10H7zM10 3v4M14 3v4M10 17v4M14 17v4M3 10h4M3 14h4M17 10h4M17 14h4",
  flask: "M9 3h6M10 3v6L4.5 20h15L14 9V3M7 15h10",
  fork: "M12 21v-8L5 5M12 13l7-8M4 10V4h6M20 10V4h-6",
  inbox: "M3 13 6 5h12l3 8v6H3zM3 13h5l1.5 3h5l1.5-3h5",
  key: "M3 16a4 4 0 1 0 8 0a4 4 0 1 0-8 0M10 13l9-9M16 7l3 3",
  left: "m14 6-6 6 6 6",
  memory: "M6 3h12v18l-6-4.5L6 21z",
  menu: "M4 7h16M4 12h16M4 17h16",
  microphone: "M9 6a3 3 0 0 1 6 0v5a3 3 0 0 1-6 0zM5 11a7 7 0 0 0 14 0M12 18v3",
  people:
    "M5.5 8a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0M2.5 20a6.5 5.5 0 0 1 13 0M16 5a3.3 3.3 0 0 1 0 6M18 15c2 .8 3.5 2.4 3.5 5",
  play: "M7 4.5v15L19 12z",
  plus: "M12 5v14M5 12h14",
  pulse: "M3 12h4l3-7 4 14 3-7h4",
  refresh: "M20 12a8 8 0 1 1-2.5-5.8L20 9M20 4v5h-5",
  right: "m10 6 6 6-6 6",
  runs: `${circle}M10 8.5v7l5.5-3.5z`,
  search: "M4 10.5a6.5 6.5 0 1 0 13 0a6.5 6.5 0 1 0-13 0M15.5 15.5 20 20",
  send: "M12 19V5M6 11l6-6 6 6",
  shield: "M12 3 4.5 6v6c0 4.5 3.5 7.5 7.5 9 4-1.5 7.5-4.5 7.5-9V6zM9 12l2 2 4-4",
  signOut: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
  stop: "M6 6h12v12H6z",
  tool: "m13 3-8 11h6l-1 7 9-11h-6z",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  upload: "M12 16V5M7 9l5-5 5 5M5 20h14",
  workflow: "M3 4h7v6H3zM14 14h7v6h-7zM6.5 10v4a3 3 0 0 0 3 3H14",
};

export type IconName = keyof typeof icons;
