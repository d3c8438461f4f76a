/** Properties of the parsers of single values. */
import assert from "node:assert/strict";
import * as fc from "fast-check";
import { parseQuantity } from "../../../src/clients/kubernetes/transform/quantity.ts";
import { isNewerMinorVersion } from "../../../src/engine/decide/preflight/version-skew.ts";
import { RolloutError } from "../../../src/lib/errors.ts";
import { resolveIntOrPercent } from "../../../src/config/schema/int-or-percent.ts";
import { parseDuration } from "../../../src/lib/parse-duration.ts";
import { intOrPercent, duration } from "../../../src/config/schema/values.ts";
import { nextWindowOpening, windowSchema } from "../../../src/config/schema/maintenance-window.ts";
import { holds, textOf } from "../lib/properties.ts";

const MINUTE = 60_000;
const UNITS = { ms: 1, s: 1000, m: MINUTE, h: 60 * MINUTE, d: 1440 * MINUTE };
const space = textOf(" \t", 2);

describe("a duration", () => {
  const part = fc.tuple(fc.nat(999), space, fc.constantFrom(...Object.keys(UNITS)), space);
  const parts = fc.array(part, { minLength: 1, maxLength: 5 });
  const written = (all) => all.flat().join("");

  holds("is the sum of its parts, however they are spaced", [parts], (all) => {
    assert.equal(
      parseDuration(written(all)),
      all.reduce((sum, [count, , unit]) => sum + count * UNITS[unit], 0),
    );
  });

  holds(
    "is refused with a stray character anywhere",
    [parts, fc.nat(), fc.constantFrom(..."-+,:exwM%")],
    (all, at, stray) => {
      const text = written(all);
      assert.equal(
        parseDuration(text.slice(0, at % (text.length + 1)) + stray + text.slice(at % (text.length + 1))),
        undefined,
      );
    },
  );

  holds("is never guessed from a bare number", [parts, fc.integer({ min: 1, max: 1e9 })], (all, number) => {
    assert.equal(parseDuration(written(all) + number), undefined);
    assert.match(duration.safeParse(number).error.issues[0].message, /has no unit/);
  });

  holds("is whole and within a year, or refused", [textOf("0199.. dhms")], (text) => {
    const { data = 0 } = duration.safeParse(text);
    assert.ok(Number.isInteger(data) && data >= 0 && data <= 366 * UNITS.d);
  });
});

describe("an amount", () => {
  holds("is the same count in quotes or not", [fc.nat(1e6), space], (count, gap) => {
    assert.deepEqual([intOrPercent.parse(count), intOrPercent.parse(gap + count + gap)], [{ count }, { count }]);
  });

  holds("is a share of at most 100%", [fc.nat(200), space], (percent, gap) => {
    assert.deepEqual(intOrPercent.safeParse(`${percent}${gap}%`).data, percent <= 100 ? { percent } : undefined);
  });

  holds("is taken only in those two forms", [textOf("01.%-e x", 5)], (text) => {
    if (intOrPercent.safeParse(text).success) assert.match(text, /^ *\d+ *%? *$/);
  });

  holds("rounds to the nodes on either side of the exact share", [fc.nat(100), fc.nat(10_000)], (percent, total) => {
    const exact = BigInt(percent * total);
    const rounded = ["down", "up"].map((way) => BigInt(resolveIntOrPercent({ percent }, total, way)));
    assert.deepEqual(rounded, [exact / 100n, (exact + 99n) / 100n]);
  });
});

describe("a quantity", () => {
  const suffixes = {
    "": 1,
    m: 1e-3,
    k: 1e3,
    M: 1e6,
    G: 1e9,
    Ki: 2 ** 10,
    Mi: 2 ** 20,
    Ti: 2 ** 40,
    e2: 100,
    "E-2": 0.01,
  };

  holds(
    "agrees with floating point, and with its negative",
    [fc.nat(), fc.nat(999), fc.constantFrom(...Object.keys(suffixes))],
    (whole, fraction, suffix) => {
      const text = `${whole}.${fraction}${suffix}`;
      const expected = Number(`${whole}.${fraction}`) * suffixes[suffix] * 1e9;
      assert.ok(Math.abs(Number(parseQuantity(text)) - expected) <= expected * 1e-12);
      assert.equal(parseQuantity(`-${text}`), -parseQuantity(text));
    },
  );

  holds("is read, or refused in our own words", [textOf("019.-+eEKMim ", 8)], (text) => {
    try {
      assert.equal(typeof parseQuantity(text), "bigint");
    } catch (error) {
      assert.ok(error instanceof RolloutError, error);
    }
  });
});

describe("a kubelet's version", () => {
  const tail = fc.constantFrom("", ".0", ".12", ".3+k3s1", ".3-rc.1", ".9+rke2r1");
  const version = fc.tuple(fc.constantFrom("", "v", " v"), fc.nat(2), fc.nat(120), tail);
  const written = ([head, major, minor, rest]) => `${head}${major}.${minor}${rest}`;

  holds("is newer by its major and minor numbers alone", [version, version], (a, b) => {
    assert.equal(isNewerMinorVersion(written(a), written(b)), a[1] > b[1] || (a[1] === b[1] && a[2] > b[2]));
  });

  holds("is neither newer nor older than what is no version", [version, textOf("vx.- ")], (a, junk) => {
    assert.deepEqual([isNewerMinorVersion(written(a), junk), isNewerMinorVersion(junk, written(a))], [false, false]);
  });
});

describe("a daily window", () => {
  const zones = { UTC: 0, "Asia/Kolkata": 330, "America/Bogota": -300 };
  const daily = fc.record({
    opens: fc.nat(1439),
    minutes: fc.integer({ min: 1, max: 1500 }),
    timeZone: fc.constantFrom(...Object.keys(zones)),
  });
  const moment = fc.integer({ min: Date.UTC(2026, 0), max: Date.UTC(2030, 0) });
  const parsed = ({ opens, minutes, timeZone }) =>
    windowSchema.parse({ start: `${opens % 60} ${Math.floor(opens / 60)} * * *`, duration: `${minutes}m`, timeZone });

  function openingOf({ opens, minutes, timeZone }, now) {
    const since = (now + (zones[timeZone] - opens) * MINUTE) % UNITS.d;
    return since < minutes * MINUTE ? now : now - since + UNITS.d;
  }

  const some = (item) => fc.array(item, { minLength: 1, maxLength: 2 });
  holds(
    "opens when arithmetic says, in whatever order it is asked",
    [some(daily), some(moment)],
    (written, moments) => {
      const windows = written.map(parsed);
      for (const now of moments) {
        assert.equal(nextWindowOpening(windows, now), Math.min(...written.map((window) => openingOf(window, now))));
      }
    },
  );

  holds("is refused, or comes round", [fc.array(textOf("0139*/,-L#", 3), { minLength: 4, maxLength: 6 })], (fields) => {
    const { data } = windowSchema.safeParse({ start: fields.join(" "), duration: "1h", timeZone: "UTC" });
    if (data) assert.ok(Number.isFinite(nextWindowOpening([data], Date.UTC(2026, 0))));
  });
});
