//! Turns the user's paths into paths in the copy, also where they are written inside files.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use super::files;
use crate::paths::{file_name, has_extension, normalize};

const MAX_PATH_LENGTH: usize = 4096;

#[derive(Debug)]
pub(super) struct Mirror {
    tree: PathBuf,
    /// The user's files and folders that have a copy.
    roots: Vec<PathBuf>,
}

impl Mirror {
    pub fn new(tree: PathBuf, roots: Vec<PathBuf>) -> Mirror {
        Mirror { tree, roots }
    }

    pub fn tree(&self) -> &Path {
        &self.tree
    }

    /// Where the copy of an absolute path belongs.
    pub fn path(&self, original: &Path) -> PathBuf {
        self.tree
            .join(original.strip_prefix("/").unwrap_or(original))
    }

    pub fn covers(&self, original: &Path) -> bool {
        self.roots.iter().any(|root| original.starts_with(root))
    }

    /// The target for the copy of the symlink `link`. It never points into the user's tree.
    pub fn link_target(&self, link: &Path, target: &Path) -> PathBuf {
        let written = link.parent().unwrap_or(link).join(target);
        let next = files::resolve_folders(&written);
        let last = written.canonicalize().unwrap_or_else(|_| next.clone());
        if self.covers(&next) {
            let is_direct = target.is_relative() && normalize(&written) == next;
            return if is_direct {
                target.into()
            } else {
                self.path(&next)
            };
        }
        if self.covers(&last) || self.roots.iter().any(|root| root.starts_with(&last)) {
            return self.path(&last);
        }
        if target.is_absolute() {
            target.into()
        } else {
            next
        }
    }

    /// As [`Mirror::text`], but also for paths that reach the project through a symlink, as `$PWD`
    /// may.
    pub fn argument(&self, argument: &OsStr) -> OsString {
        let text = self.text(argument.as_bytes());
        let (mut relocated, mut at) = (Vec::new(), 0);
        while let Some(&byte) = text.get(at) {
            let is_path = byte == b'/' && starts_a_path(&text[..at]);
            match is_path.then(|| self.resolve_prefix(&text[at..])).flatten() {
                Some((length, real)) => {
                    relocated.extend(self.path(&real).as_os_str().as_bytes());
                    at += length;
                }
                None => {
                    relocated.push(byte);
                    at += 1;
                }
            }
        }
        OsString::from_vec(relocated)
    }

    /// The length of the shortest prefix of `text` that resolves to a copied path, and that path.
    fn resolve_prefix(&self, text: &[u8]) -> Option<(usize, PathBuf)> {
        // `/dev/stdout` may lead to a file in the project, but only for this process.
        let others = [self.tree.as_os_str().as_bytes(), b"/dev/", b"/proc/"];
        if others.iter().any(|start| text.starts_with(start)) {
            return None;
        }
        for end in 2..=text.len().min(MAX_PATH_LENGTH) {
            let next = text.get(end);
            if next.is_some_and(|&next| is_in_name(next)) {
                continue;
            }
            match Path::new(OsStr::from_bytes(&text[..end])).canonicalize() {
                Ok(real) if real.starts_with(&self.tree) => return None,
                Ok(real) if self.covers(&real) => return Some((end, real)),
                Err(_) if next == Some(&b'/') => return None,
                _ => {}
            }
        }
        None
    }

    /// Rewrites each absolute path in `text` that has a copy.
    pub fn text(&self, text: &[u8]) -> Vec<u8> {
        let tree = self.tree.as_os_str().as_bytes();
        let mut relocated = Vec::with_capacity(text.len());
        for (at, &byte) in text.iter().enumerate() {
            if byte == b'/' && starts_a_path(&text[..at]) && !text[at..].starts_with(tree) {
                let names = |root: &PathBuf| {
                    let rest = text[at..].strip_prefix(root.as_os_str().as_bytes());
                    rest.is_some_and(|rest| !rest.first().is_some_and(|&next| is_in_name(next)))
                };
                if self.roots.iter().any(names) {
                    relocated.extend(tree);
                }
            }
            relocated.push(byte);
        }
        relocated
    }
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"._-+~".contains(&byte)
}

fn starts_a_path(before: &[u8]) -> bool {
    match before {
        [] | [.., b'-', b'I' | b'L' | b'S' | b'B' | b'C'] => true,
        [.., b'/'] => before.ends_with(b"file://"),
        [.., last] => !is_in_name(*last) && !b")}".contains(last),
    }
}

/// Whether tools follow the absolute paths in such a file. Other files are copied as they are,
/// since with a project at `/app` the text `"/app/login"` is more likely a route than a path.
pub(super) fn contains_paths(file: &Path) -> bool {
    let name = file_name(file);
    let folder = file.parent().unwrap_or(file);
    let is_manifest =
        ["Cargo.toml", "go.mod", "go.work"].contains(&&*name) || folder.ends_with(".cargo");
    let is_editable_install = has_extension(file, &["pth", "egg-link"])
        || folder.ends_with("site-packages") && name.contains("editable");
    let is_launcher = folder.ends_with("node_modules/.bin")
        || folder.ends_with("bin") && folder.with_file_name("pyvenv.cfg").exists();
    is_manifest || is_editable_install || is_launcher
}

/// Whether `configure`, CMake or Meson writes such a file. With its paths unchanged, it would build
/// in the user's tree.
pub(super) fn is_generated_build_file(file: &Path) -> bool {
    let names = [
        "Makefile",
        "CMakeCache.txt",
        "config.status",
        "libtool",
        "DartConfiguration.tcl",
    ];
    let extensions = ["cmake", "make", "mk", "ninja", "d", "Po", "Plo", "la"];
    names.contains(&&*file_name(file))
        || has_extension(file, &extensions)
        || file.iter().any(|part| part == "CMakeFiles")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_are_relocated() {
        let mirror = Mirror::new("/copy".into(), vec!["/app".into()]);
        let relocate = |text: &str| String::from_utf8(mirror.text(text.as_bytes())).unwrap();
        assert_eq!(
            relocate("/app:/app/bin:/usr/bin"),
            "/copy/app:/copy/app/bin:/usr/bin"
        );
        assert_eq!(
            relocate("#!/app/py -I/app file:///app"),
            "#!/copy/app/py -I/copy/app file:///copy/app"
        );
        for other in [
            "/apple",
            "/app-2",
            "./app",
            "/usr/app",
            "http://app",
            "$(top)/app",
            "/copy/app",
        ] {
            assert_eq!(relocate(other), other);
        }
    }
}
