/** The program of a thread that makes views. It answers each request with one. An error ends the thread. */
import { parentPort, workerData } from "node:worker_threads";
import { Survey, type SurveyRequest } from "./survey.ts";

const survey = new Survey(workerData);
parentPort?.on("message", (request: SurveyRequest) => parentPort?.postMessage(survey.viewFor(request)));
