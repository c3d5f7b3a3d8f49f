import { GenericContainer, Wait } from 'testcontainers';

// Keep in step with kubernetesVersion in kubeadm.yaml.
const NODE_IMAGE = process.env.KIND_IMAGE || 'kindest/node:v1.34.0';

/** kind's node image, run with the options that kind gives it, some of which testcontainers has no method for. */
export class NodeContainer extends GenericContainer {
  constructor(name: string) {
    super(NODE_IMAGE);
    // Docker's DNS knows a container by its host name. An alias would make testcontainers add a second network.
    this.withHostname(name)
      .withPrivilegedMode()
      .withSecurityOpt('seccomp=unconfined', 'apparmor=unconfined')
      .withTmpFs({ '/run': '', '/tmp': '' })
      // By its log, as kind does: a command run before systemd has arranged the cgroups would get in its way.
      .withWaitStrategy(Wait.forLogMessage(/Reached target .*Multi-User System|detected cgroup v1/))
      .withStartupTimeout(120_000);
    this.createOpts.Tty = true; // systemd logs only to a terminal.
    this.createOpts.Volumes = { '/var': {} }; // containerd's overlays cannot sit on the container's own.
    Object.assign(this.hostConfig, { CgroupnsMode: 'private' }); // Missing from dockerode's types.
    this.hostConfig.Init = false; // systemd must be PID 1.
  }

  // testcontainers would publish on every interface, and the cluster's bootstrap token is no secret.
  protected async beforeContainerCreated(): Promise<void> {
    for (const [binding] of Object.values<{ HostIp?: string }[]>(this.hostConfig.PortBindings ?? {})) {
      binding.HostIp = '127.0.0.1';
    }
  }
}
