/** The program of a thread that searches the workspaces. It answers each question. An error ends the thread. */
import { parentPort, workerData } from "node:worker_threads";
import { Survey, type SurveyRequest } from "./survey.ts";

export type Question = "viewFor" | "autorunFor";

const survey = new Survey(workerData);
parentPort?.on("message", ([question, request]: [Question, SurveyRequest]) =>
  parentPort?.postMessage(survey[question](request)),
);
