//! Whether a server runs on this machine, and as which processes.

use std::net::{IpAddr, UdpSocket};
use std::sync::OnceLock;

use listeners::{Protocol, SocketState};
use reqwest::Url;
use sysinfo::{Pid, Process, ProcessRefreshKind, System, UpdateKind};

use super::gpu_users;
use super::programs::{is_among, starts_containers};
use crate::processes;
use crate::record::Launch;
use crate::record::TelemetrySource;

/// Programs that listen here for a server that may be anywhere. Linux cuts a name at 15 bytes.
const FORWARDERS: &str = "ssh sshd sshd-session autossh dropbear dbclient plink putty tsh et \
                          kubectl oc k9s kubefwd telepresence minikube socat nc ncat netcat \
                          rinetd redir simpleproxy systemd systemd-socket- gcloud aws \
                          session-manager az flyctl coder gh cloudflared ngrok frpc frps chisel \
                          gost rathole bore wstunnel websocat stunnel stunnel4 tailscale \
                          tailscaled code code-insiders code-tunnel codium cursor windsurf nginx \
                          haproxy envoy traefik caddy apache2 httpd litellm mitmproxy mitmdump";
/// Installed as a service of its own user, with a port that its command line does not show.
const OLLAMA: (&str, u16) = ("ollama", 11434);

const READ_IT_THERE: &str = "read its GPUs with --telemetry 'ssh HOST nvidia-smi'";
const SAY_SO: &str = "if it is on this machine, pass --telemetry local";

pub struct Place {
    url: Url,
    /// The program of the launch line.
    launcher: Option<String>,
    leader: Option<u32>,
    is_declared_local: bool,
    processes: OnceLock<Result<Vec<u32>, String>>,
}

impl Place {
    pub fn new(source: &TelemetrySource, server: &Watched) -> Self {
        use TelemetrySource::{Amd, Local, Nvml};
        Self {
            url: server.url.clone(),
            launcher: server.launch.and_then(|launch| launch.words.first().cloned()),
            leader: server.leader,
            is_declared_local: matches!(source, Local | Nvml | Amd),
            processes: OnceLock::new(),
        }
    }

    /// The quick half of the question.
    pub fn check_address(&self) -> Result<(), String> {
        match self.is_declared_local || !self.own_addresses().is_empty() {
            true => Ok(()),
            false => Err(format!("the server is on another machine; {READ_IT_THERE}")),
        }
    }

    /// The roots of the server's process tree, which may be unknown, or why it is not taken to be
    /// on this machine.
    pub fn processes(&self) -> &Result<Vec<u32>, String> {
        self.processes.get_or_init(|| match self.check_address().and_then(|()| self.search()) {
            Err(_) if self.is_declared_local => Ok(Vec::new()),
            found => found,
        })
    }

    /// Tells a forwarder that is not known by name, or a server on the CPU. Some servers open their
    /// GPU only with the first request, so this is for after its reply.
    pub fn check_gpu_use(&self) -> Result<(), String> {
        match self.processes.get() {
            Some(Ok(roots)) if gpu_users::use_no_gpu(roots) => Err(format!(
                "the server has none of this machine's GPUs open, so it runs on the CPU or passes \
                 requests on; {READ_IT_THERE}, or, {SAY_SO}"
            )),
            _ => Ok(()),
        }
    }

    /// Only an address of this machine can be bound.
    fn own_addresses(&self) -> Vec<IpAddr> {
        let addresses = self.url.socket_addrs(|| None).unwrap_or_default().into_iter();
        addresses
            .map(|address| address.ip())
            .filter(|&ip| UdpSocket::bind((ip, 0)).is_ok())
            .collect()
    }

    fn search(&self) -> Result<Vec<u32>, String> {
        let port = self.url.port_or_known_default().unwrap_or_default();
        let mut holders = self.listeners(port);
        if holders.is_empty() {
            holders = match self.leader {
                Some(leader) => self.launched_programs(leader),
                None => naming(port),
            };
        }
        let launcher = self.launcher.as_ref().and_then(|path| path.rsplit(['/', '\\']).next());
        let mut names = holders.iter().map(|(_, name)| name.as_str()).chain(launcher);
        if let Some(name) = names.find(|name| is_among(FORWARDERS, name)) {
            return Err(format!(
                "{name} forwards port {port}, so the server may be on another machine; \
                 {READ_IT_THERE}, or, {SAY_SO}"
            ));
        }
        if holders.is_empty() {
            return Err(format!(
                "the process behind port {port} cannot be seen, and may be a tunnel; {SAY_SO}"
            ));
        }
        if holders.iter().any(|(_, name)| starts_containers(name)) {
            return Ok(Vec::new());
        }
        let mut roots: Vec<_> = holders.into_iter().map(|(pid, _)| pid).collect();
        // A launcher's other children, such as its workers, are the server too.
        roots.extend(self.leader);
        Ok(roots)
    }

    /// The system shows a user only that user's own.
    fn listeners(&self, port: u16) -> Vec<(u32, String)> {
        let addresses = self.own_addresses();
        let is_reached = |ip: IpAddr| {
            ip.is_unspecified()
                || addresses.iter().any(|own| own.is_unspecified() || *own == ip.to_canonical())
        };
        let all = listeners::get_all().unwrap_or_default().into_iter();
        all.filter(|one| one.protocol == Protocol::TCP && one.state == SocketState::Listen)
            .filter(|one| one.socket.port() == port && is_reached(one.socket.ip()))
            .map(|one| (one.process.pid, one.process.name))
            .collect()
    }

    /// What we started, where its listener is hidden, as under sudo or behind Docker's rules.
    fn launched_programs(&self, leader: u32) -> Vec<(u32, String)> {
        let Some(system) = processes::all(ProcessRefreshKind::nothing()) else { return Vec::new() };
        let members = processes::with_descendants(&system, [Pid::from_u32(leader)]);
        members.into_iter().filter_map(|pid| system.process(pid)).map(identify).collect()
    }
}

/// Another user's sockets are hidden, but not the command line that names the port.
fn naming(port: u16) -> Vec<(u32, String)> {
    let system = processes::all(ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always));
    let claims_it = |process: &&Process| {
        let words: Vec<_> = process.cmd().iter().map(|word| word.to_string_lossy()).collect();
        claims(&process.name().to_string_lossy(), &words.join(" "), port)
    };
    let processes = system.iter().flat_map(|system: &System| system.processes().values());
    processes.filter(claims_it).map(identify).collect()
}

fn claims(name: &str, command: &str, port: u16) -> bool {
    let words: Vec<_> = command.split([' ', '=']).collect();
    let names_the_port = |&[flag, value]: &[&str; 2]| {
        matches!(flag, "--port" | "-host-port") && value.parse() == Ok(port)
    };
    words.array_windows().any(names_the_port)
        || ((name, port) == OLLAMA && words.contains(&"serve"))
}

fn identify(process: &Process) -> (u32, String) {
    (process.pid().as_u32(), process.name().to_string_lossy().into_owned())
}

pub struct Watched<'a> {
    pub url: &'a Url,
    pub launch: Option<&'a Launch>,
    /// The process that ctxdive started, which leads a group.
    pub leader: Option<u32>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forwarders_are_known_by_name_on_every_system_and_servers_are_not() {
        for name in ["ssh", "SSH.EXE", "Code Helper (Plugin)", "session-manager-plugin", "socat"] {
            assert!(is_among(FORWARDERS, name), "{name}");
        }
        for name in ["llama-server", "python3.12", "vllm", "ollama", "codellama", "docker-proxy"] {
            assert!(!is_among(FORWARDERS, name), "{name}");
        }
        assert!(starts_containers("com.docker.backend.exe"));
    }

    #[test]
    fn another_machines_address_is_remote_unless_the_user_says_otherwise() {
        // An address kept for documentation. Nothing is sent to it.
        let url = &"http://192.0.2.1:8080".parse().unwrap();
        let place = |source| Place::new(&source, &Watched { url, launch: None, leader: None });
        assert!(place(TelemetrySource::Auto).check_address().unwrap_err().contains("another"));
        assert_eq!(place(TelemetrySource::Local).check_address(), Ok(()));
    }

    #[test]
    fn a_hidden_listener_is_found_by_the_port_in_its_command_line() {
        let docker = "docker-proxy -proto tcp -host-port 8000 -container-port 80";
        assert!(claims("docker-proxy", docker, 8000) && !claims("docker-proxy", docker, 80));
        assert!(claims("vllm", "vllm serve m --port=8000", 8000));
        assert!(!claims("vllm", "vllm serve m --port 80001 --max-model-len 8000", 8000));
        assert!(
            claims("ollama", "ollama serve", 11434) && !claims("ollama", "ollama run m", 11434)
        );
    }
}
