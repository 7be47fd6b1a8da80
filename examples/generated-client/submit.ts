// Runs its arguments as a job, prints the job's standard output, and exits as the job did.

import { setTimeout as pause } from "node:timers/promises";
import createClient from "openapi-fetch";
import type { components, paths } from "./generated/api.js";

type Schemas = components["schemas"];

const FINISHED: Schemas["JobState"][] = ["completed", "failed", "cancelled"];

function accepted<T>(answer: { data?: T; error?: Schemas["Refusal"]; response: Response }): T {
  const { data, error, response } = answer;
  // A proxy's error has no `detail`.
  if (!response.ok) throw new Error(error?.detail ?? `${response.url} answered ${response.status}.`);
  return data as T;
}

async function main(command: string[]): Promise<number> {
  const { GRID_URL, GRID_TOKEN } = process.env;
  if (!GRID_URL || !GRID_TOKEN) throw new Error("Set GRID_URL and GRID_TOKEN.");
  const grid = createClient<paths>({ baseUrl: GRID_URL, headers: { Authorization: `Bearer ${GRID_TOKEN}` } });

  const submitted = accepted(await grid.POST("/api/v1/jobs", { body: { command } }));
  for (const warning of submitted.warnings) console.error(warning);

  const job_id = submitted.id;
  let state = submitted.state;
  for (let ms = 20; !FINISHED.includes(state); ms = Math.min(2 * ms, 2000)) {
    await pause(ms);
    state = accepted(await grid.GET("/api/v1/jobs/{job_id}", { params: { path: { job_id } } })).state;
  }

  const output = accepted(
    await grid.GET("/api/v1/jobs/{job_id}/tasks/{index}/{stream}", {
      params: { path: { job_id, index: 0, stream: "stdout" } },
      parseAs: "arrayBuffer",
    }),
  );
  if (output) process.stdout.write(new Uint8Array(output)); // An empty body comes as undefined.
  if (state === "completed") return 0;

  const task = accepted(
    await grid.GET("/api/v1/jobs/{job_id}/tasks/{index}", { params: { path: { job_id, index: 0 } } }),
  );
  console.error(`Job ${job_id}: ${state}. ${task.reason}`);
  return Math.min(task.exit_code || 1, 255);
}

// Unlike process.exit(), exitCode lets a pipe take all of the output first.
process.exitCode = await main(process.argv.slice(2)).catch((error: Error) => {
  console.error(error.cause instanceof Error ? `${error.message}: ${error.cause.message}` : error.message);
  return 1;
});
