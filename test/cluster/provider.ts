export type CommandLine = [program: string, ...args: string[]];

/** Where a started cluster is, as plain JSON, so that it can be handed to other processes. */
export interface ClusterHandle {
  provider: 'lab' | 'kind';
  /** A folder that is deleted with the cluster. */
  directory: string;
  kubeconfig: string;
  nodes: [string, string];
  auditLogFile: string;
  /** Holds kubectl and helm, unless they are on the PATH already. */
  toolsDirectory?: string;
  /** Holds a `helm` of version 3. */
  helm3Directory: string;
  /** Where the gateway listens, as the traffic generator reaches it. */
  gatewayAddress: string;
  commands: {
    /** Takes the arguments of `images.sh publish`. */
    publishImage: CommandLine;
    /** Runs traffic.mjs on the cluster's network, with standard input attached. */
    sendTraffic: CommandLine;
    /** Starts Traefik, unless it runs already. */
    startGateway: CommandLine;
    /** Ends once the API server is dead. It comes back by itself. */
    killApiServer: CommandLine;
  };
}

export interface StartedCluster {
  handle: ClusterHandle;
  /** It ran before, and `stop` leaves it running. */
  wasUp?: boolean;
  stop(): Promise<void>;
}

export interface Provider {
  /** Why this machine cannot run it, or undefined if it can. */
  obstacle(): Promise<string | undefined>;
  /** A second cluster shares nothing with the first, and may have a single node. */
  start(options: { isSecond?: boolean }): Promise<StartedCluster>;
}
