import crypto from 'node:crypto';
import { syncBuiltinESMExports } from 'node:module';
import timers from 'node:timers/promises';

const START = Date.parse('2030-01-01T00:00:00Z');
const LONGEST_WAIT_MS = 3_600_000;
const RealDate = Date;

/**
 * Takes over the process's timers, clocks and random numbers, those of the product and its libraries included.
 * Time passes only while a test waits for something, and then jumps from one timer to the next.
 */
export class VirtualTime {
  private static inForce;
  /** Milliseconds since the model began. */
  now = 0;
  /** The next to fire is the last. */
  private readonly timers = [];
  private readonly waits = new Set();
  private readonly replaced = [];
  private realWork = Promise.resolve();
  private isPassing = false;

  constructor(chance) {
    // A test that has timed out still has the clock.
    VirtualTime.inForce?.restore();
    VirtualTime.inForce = this;
    const wallClock = () => START + this.now;
    class VirtualDate extends RealDate {
      static now = wallClock;
      constructor(...parts) {
        super(...(parts.length > 0 ? parts : [wallClock()]));
      }
    }
    const { clearTimeout: clearRealTimeout } = globalThis;
    this.replace(globalThis, {
      Date: VirtualDate,
      setTimeout: (fire, ms) => this.after(ms, fire),
      clearTimeout: (timer) => (timer?.cancel ? timer.cancel() : clearRealTimeout(timer)),
    });
    this.replace(performance, { now: () => this.now });
    this.replace(timers, { setTimeout: abortableSleep });
    this.replace(AbortSignal, { timeout: timeoutSignal });
    this.replace(Math, { random: () => chance.fraction() });
    this.replace(crypto, {
      randomBytes: (length) => Buffer.from(Array.from({ length }, () => chance.between(0, 255))),
    });
  }

  /** Lets time pass until `read` gives something true, and resolves to that. It is asked after every timer. */
  until(read, describe = () => String(read)) {
    return new Promise((resolve, reject) => {
      this.waits.add({ read, describe, resolve, reject, deadline: this.now + LONGEST_WAIT_MS });
      if (!this.isPassing) void this.pass();
    });
  }

  async sleep(ms) {
    let isOver = false;
    this.after(ms, () => {
      isOver = true;
    });
    await this.until(() => isOver);
  }

  /** For work that takes real time, such as loading a module. One such piece runs at a time. */
  standStillFor(work) {
    this.realWork = this.realWork.then(work);
  }

  restore() {
    this.waits.clear();
    for (const [owner, originals] of this.replaced.splice(0)) Object.assign(owner, originals);
    syncBuiltinESMExports();
  }

  private replace(owner, substitutes) {
    this.replaced.push([owner, Object.fromEntries(Object.keys(substitutes).map((key) => [key, owner[key]]))]);
    Object.assign(owner, substitutes);
    syncBuiltinESMExports();
  }

  /** As in Node, a timer takes at least a millisecond, and those that are due together fire in order. */
  private after(ms, fire) {
    const cancel = () => this.timers.includes(timer) && this.timers.splice(this.timers.indexOf(timer), 1);
    const timer = { due: this.now + (ms >= 1 && ms < 2 ** 31 ? Math.ceil(ms) : 1), fire, cancel, unref: () => timer };
    timer[Symbol.dispose] = cancel;
    this.timers.splice(this.timers.findLastIndex(({ due }) => due > timer.due) + 1, 0, timer);
    return timer;
  }

  private async pass() {
    this.isPassing = true;
    while (this.waits.size > 0) {
      const { realWork } = this;
      await realWork;
      // All that the last timer set off has come to rest by the next turn of the event loop.
      await new Promise(setImmediate);
      const ended = [...this.waits].filter((wait) => this.end(wait));
      if (ended.length > 0 || this.waits.size === 0 || realWork !== this.realWork || isUsingFiles()) continue;
      const { due, fire } = this.timers.pop();
      this.now = due;
      try {
        fire();
      } catch (error) {
        for (const { reject } of this.waits) reject(error);
        this.waits.clear();
      }
    }
    this.isPassing = false;
  }

  private end(wait) {
    try {
      const value = wait.read();
      if (!value && this.now < wait.deadline && (this.timers.length > 0 || isUsingFiles())) return false;
      if (!value) throw new Error(`Waited in vain for ${wait.describe()}`);
      wait.resolve(value);
    } catch (error) {
      wait.reject(error);
    }
    return this.waits.delete(wait);
  }
}

/** The product imports some modules on demand, which a worker fetches from vitest's main process. */
const isLoadingModules = () => globalThis.__vitest_worker__.resolvingModules.size > 0;
const isUsingFiles = () =>
  isLoadingModules() || process.getActiveResourcesInfo().some((name) => /^(FSReq|CloseReq)/.test(name));

export const abortError = (signal) =>
  Object.assign(new Error('The operation was aborted', { cause: signal.reason }), {
    name: 'AbortError',
    code: 'ABORT_ERR',
  });

function abortableSleep(ms, value, { signal } = {}) {
  return new Promise((resolve, reject) => {
    if (signal?.aborted) return reject(abortError(signal));
    const abort = () => {
      clearTimeout(timer);
      reject(abortError(signal));
    };
    const timer = setTimeout(() => {
      signal?.removeEventListener('abort', abort);
      resolve(value);
    }, ms);
    signal?.addEventListener('abort', abort, { once: true });
  });
}

function timeoutSignal(ms) {
  const deadline = new AbortController();
  setTimeout(() => deadline.abort(new DOMException('The operation timed out', 'TimeoutError')), ms);
  return deadline.signal;
}
