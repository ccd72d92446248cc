import { classified } from "../../core/failure.ts";

/** The key changed while it was read, so it has to be read again. */
export class KeyChanged extends Error {
  constructor() {
    super("The key kept changing while it was read; try again when it is written less");
    classified(this, "refused");
  }
}
