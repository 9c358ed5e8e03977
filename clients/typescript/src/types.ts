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
export type VideoOptions = Query<paths["/v1/video"]>;
export type StreamOptions = Omit<VideoOptions, "fps" | "aspect_ratio" | "open_alarms">;
