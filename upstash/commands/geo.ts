import { choice, flag, NX_XX, type Option, optionsOf, whole } from "../../core/option_words.ts";
import type { Argument, OneOrMany } from "../types.ts";
import { items, keyAndItems, method } from "./declare.ts";
import { array, arrayOf, float, integer, orNull, text, textsOrNulls } from "./decoders.ts";

/** A unit of distance. */
export type GeoUnit = "m" | "km" | "ft" | "mi";

/** A place on Earth. */
export interface GeoPoint {
  /** Degrees east. */
  longitude: number;
  /** Degrees north. */
  latitude: number;
}

/** A member that `geosearch` found. */
export interface GeoMatch extends GeoPoint {
  /** The member. */
  member: string;
  /** Its distance from the centre, in the search's unit. */
  distance: number;
}

/** Where `geosearch` looks. Give `radius` or `box`. */
export interface GeoSearchOptions {
  /** The centre: a member, or a point. */
  from: string | GeoPoint;
  /** The radius of a circle. */
  radius?: number;
  /** The sides of a rectangle. */
  box?: { width: number; height: number };
  /** The unit of `radius`, `box` and the distances found. */
  unit: GeoUnit;
  /** Nearest or farthest first. */
  order?: "ASC" | "DESC";
  /** Finds at most this many. */
  count?: number;
  /** With `count`, stops at the first matches, which need not be the nearest. */
  any?: boolean;
}

const from: Option = (centre) =>
  typeof centre === "string"
    ? ["FROMMEMBER", centre]
    : ["FROMLONLAT", Object(centre).longitude, Object(centre).latitude];
const SEARCH: Record<string, Option> = {
  from,
  radius: (radius) => ["BYRADIUS", radius],
  box: (box) => ["BYBOX", Object(box).width, Object(box).height],
  unit: choice(["m", "km", "ft", "mi"]),
  order: choice(["ASC", "DESC"]),
  count: whole("COUNT"),
  any: flag("ANY"),
};
const searchOptions = optionsOf(SEARCH, ["radius", "box"]);
const storeOptions = optionsOf({ ...SEARCH, storeDist: flag("STOREDIST") }, ["radius", "box"]);
const addOptions = optionsOf({ ...NX_XX, ch: flag("CH") }, ["nx", "xx"]);

function search(words: unknown[], options: GeoSearchOptions | undefined): unknown[] {
  if (
    options?.from === undefined || !options.unit || (options.radius ?? options.box) === undefined
  ) {
    throw new TypeError("give from, unit, and radius or box");
  }
  if (options.any && options.count === undefined) throw new TypeError("any needs count");
  return words;
}

function point(reply: unknown): GeoPoint {
  const [longitude, latitude] = array(reply);
  return { longitude: float(longitude), latitude: float(latitude) };
}

/** The geospatial commands of `UpstashRedis`. */
export class GeoCommands {
  /** Adds or moves members, and gives how many are new. The options are those of `zadd`. */
  geoadd: (
    key: string,
    members: OneOrMany<GeoPoint & { member: Argument }>,
    options?: { nx?: boolean; xx?: boolean; ch?: boolean },
  ) => Promise<number> = method("GEOADD", integer, (key, members, options?) => [
    key,
    ...addOptions(options),
    ...items(members).map(Object).flatMap((item) => [item.longitude, item.latitude, item.member]),
  ]);

  /** The distance between two members, in metres by default, or null if one is missing. */
  geodist: (key: string, from: Argument, to: Argument, unit?: GeoUnit) => Promise<number | null> =
    method("GEODIST", orNull(float), (key, from, to, unit = "m") => [key, from, to, unit]);

  /** The geohash of each member, or null. */
  geohash: (key: string, ...members: OneOrMany<Argument>[]) => Promise<(string | null)[]> = method(
    "GEOHASH",
    textsOrNulls,
    keyAndItems,
  );

  /** The position of each member, or null. */
  geopos: (key: string, ...members: OneOrMany<Argument>[]) => Promise<(GeoPoint | null)[]> = method(
    "GEOPOS",
    arrayOf(orNull(point)),
    keyAndItems,
  );

  /** The members inside a circle or rectangle, with their distances and positions. */
  geosearch: (key: string, options: GeoSearchOptions) => Promise<GeoMatch[]> = method(
    "GEOSEARCH",
    arrayOf((reply) => {
      const [member, distance, position] = array(reply);
      return { member: text(member), distance: float(distance), ...point(position) };
    }),
    (key, options) => [key, ...search(searchOptions(options), options), "WITHCOORD", "WITHDIST"],
  );

  /** Stores what `geosearch` finds, and gives how many. `storeDist` makes distances the scores. */
  geosearchstore: (
    destination: string,
    source: string,
    options: GeoSearchOptions & { storeDist?: boolean },
  ) => Promise<number> = method(
    "GEOSEARCHSTORE",
    integer,
    (destination, source, options) => [
      ...[destination, source],
      ...search(storeOptions(options), options),
    ],
  );
}
