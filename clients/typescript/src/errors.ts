/** A call failed. `reason` is a fixed word, and `status` the HTTP status, or 0 if no answer came. */
export class ApiError extends Error {
  override readonly name = "ApiError";

  constructor(
    readonly status: number,
    readonly reason: string,
    detail: string,
    /** As in the server's log. */
    readonly requestId?: string,
  ) {
    super(detail);
  }

  /** Whether the same call may work later. A write may or may not have been taken. */
  get passing(): boolean {
    return [0, 408, 429].includes(this.status) || this.status >= 500;
  }
}
