//! Tells programs by their names.

/// Programs that start or publish a container on this machine. It uses this machine's GPUs, but
/// its processes are not theirs.
const CONTAINER_TOOLS: &str = "docker docker-proxy docker-compose dockerd podman nerdctl \
                               rootlesskit rootlessport slirp4netns pasta conmon \
                               com.docker.backend wslrelay";

pub fn starts_containers(name: &str) -> bool {
    is_among(CONTAINER_TOOLS, name)
}

/// `Code Helper (Plugin)`, `ssh.exe` and `pasta.avx2` go by their first word.
pub fn is_among(programs: &str, name: &str) -> bool {
    let name = name.to_lowercase();
    let name = name.trim_end_matches(".exe");
    let first_word = name.split([' ', '.', ':']).next().unwrap_or_default();
    let is_cut = |program: &str| program.len() == 15 && name.starts_with(program);
    programs
        .split_whitespace()
        .any(|program| [name, first_word].contains(&program) || is_cut(program))
}
