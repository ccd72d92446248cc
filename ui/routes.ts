import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { SCRIPT } from "./assets/script.ts";
import { STYLE } from "./assets/style.ts";
import { dataPage } from "./data/data_page.ts";
import { download } from "./data/download.ts";
import { forgetCounts, treePage } from "./data/tree.ts";
import { databasesPage } from "./databases_page.ts";
import { blobContent } from "./entry/blob.ts";
import { confirmDelete, deleteShown } from "./entry/delete.ts";
import { editPage, save } from "./entry/edit.ts";
import { entryPage } from "./entry/entry_page.ts";
import { requireToken, safeHeaders, sameOrigin } from "./guard.ts";
import { problemPage } from "./html/layout.ts";
import { pastPage } from "./past/past_page.ts";
import { confirmRestore, restoreBlob } from "./past/restore_blob.ts";
import { Problem } from "./problem.ts";
import { changeMessages, confirmChange } from "./queue/change.ts";
import { countsPage } from "./queue/counts.ts";
import { queuePage } from "./queue/queue_page.ts";
import { type Site, Visit } from "./visit.ts";

/** Room for the largest value, as the editor spells it and a form encodes it. */
const MOST_FORM_BYTES = 8 << 20;

const READ_ONLY = new Problem(403, "This page is read-only.");
const NO_PAGE = new Problem(404, "There is no such page.");

type View = (visit: Visit) => Response | Promise<Response>;

export function siteHandler(site: Site): (request: Request) => Promise<Response> {
  // The route is the parameter `view`, so that the path can be any.
  const app = new Hono({
    getPath: ({ url }) => `/${new URL(url).searchParams.get("view") || "data"}`,
  });

  const read = (view: View) => async ({ req }: Context) => {
    const visit = new Visit(site, req.raw);
    using _ = visit.resources;
    try {
      if (site.databases && !visit.database) return await databasesPage(visit);
      return await view(await visit.open());
    } catch (error) {
      return problemPage(visit, Problem.from(error));
    }
  };
  const write = (view: View) =>
    read(async (visit) => {
      if (!visit.canWrite) throw READ_ONLY;
      try {
        return await view(visit);
      } finally {
        if (visit.request.method === "POST") forgetCounts(visit);
      }
    });
  const asset = (text: string, type: string) => (context: Context) =>
    context.body(text, 200, { "content-type": `${type}; charset=utf-8` });
  const refuse = (problem: Problem, { req }: Context) =>
    problemPage(new Visit(site, req.raw), problem);

  app.use(safeHeaders, sameOrigin, requireToken(site.token));
  app.use(bodyLimit({
    maxSize: MOST_FORM_BYTES,
    onError: (context) => refuse(new Problem(413, "No store takes so large a value."), context),
  }));
  app.get("/style", asset(STYLE, "text/css"));
  app.get("/script", asset(SCRIPT, "text/javascript"));
  app.get("/data", read(dataPage));
  app.get("/tree", read(treePage));
  app.get("/download", read(download));
  app.get("/entry", read(entryPage));
  app.get("/blob", read(blobContent));
  app.get("/queue", read(queuePage));
  app.get("/counts", read(countsPage));
  app.get("/past", read(pastPage));
  app.get("/restore", write(confirmRestore)).post(write(restoreBlob));
  app.get("/edit", write(editPage)).post(write(save));
  app.get("/delete", write(confirmDelete)).post(write(deleteShown));
  app.get("/messages", write(confirmChange)).post(write(changeMessages));
  app.notFound((context) => {
    const isChange = context.req.method !== "GET" && context.req.method !== "HEAD";
    return refuse(isChange && !site.writable ? READ_ONLY : NO_PAGE, context);
  });
  app.onError((error, context) => refuse(Problem.from(error), context));
  return async (request) => await app.fetch(request);
}
