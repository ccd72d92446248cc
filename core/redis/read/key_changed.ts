import { classified } from "../../failure.ts";

/** What was read of a key does not show it at one instant. Another try may. */
export class KeyChanged extends Error {
  constructor() {
    super("The key kept changing while it was read; try again when it is written less");
    classified(this, "refused");
  }
}
