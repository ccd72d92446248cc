import { Command as IoCommand } from "iovalkey";

/** iovalkey's command class, for its argument and reply transformers. */
export const Command: typeof IoCommand = IoCommand;

/** One command of iovalkey. */
export type Command = IoCommand;
