// Short names for the types that are generated from the OpenAPI document.
import type { components, paths } from "./schema.js";

export type Schemas = components["schemas"];
export type Analysis = Schemas["Analysis"];
export type FrameAnalysis = Schemas["FrameAnalysis"];
export type Face = Schemas["Face"];
export type Body = Schemas["Body"];
export type Furniture = Schemas["Furniture"];
export type Box = Schemas["Box"];
export type Problem = Schemas["Problem"];

type Query<Route extends { post: { parameters: { query?: object } } }> = NonNullable<
  Route["post"]["parameters"]["query"]
>;
export type AnalyzeOptions = Query<paths["/v1/analyze"]>;
export type AnnotateOptions = Query<paths["/v1/annotate"]>;
export type CoversOptions = Query<paths["/v1/covers"]>;
export type ClassifyOptions = Query<paths["/v1/classify"]>;
/** `x1, y1, x2, y2`, in pixels or in shares of the picture. */
export type Rectangle = [number, number, number, number];
export interface Zone {
  name: string;
  kind: "rest" | "ignore";
  corners: [number, number][];
}
// The document has these as the text that they are in an address.
type Places = { rest_zone?: Rectangle[]; ignore_zone?: Rectangle[]; zones?: Zone[] };
export type VideoOptions = Omit<Query<paths["/v1/video"]>, keyof Places> & Places;
export type StreamOptions = Omit<VideoOptions, "fps" | "aspect_ratio" | "open_alarms">;
