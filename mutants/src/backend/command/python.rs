//! Makes Python import the copy, when the project is installed as editable in an environment
//! outside it. An environment inside the project is copied, and already points at the copy.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::paths::file_name;
use crate::scratch::Scratch;

/// Prints each folder that imports are found in. Setuptools keeps some in an import hook.
pub const LIST_IMPORT_PATH: &str = "\
import os, sys
hooks = [m for name, m in list(sys.modules.items()) if name.startswith('__editable__')]
mapped = [os.path.dirname(p) for m in hooks for p in getattr(m, 'MAPPING', {}).values()]
print('\\n'.join(os.path.realpath(p) for p in sys.path + mapped if p))";

/// The interpreter that `program` is, or most likely runs on.
pub fn interpreter(program: &OsStr, dir: &Path) -> OsString {
    let program = Path::new(program);
    if file_name(program).starts_with("python") {
        return program.into();
    }
    let folder = program
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty());
    let beside = folder.map(|folder| dir.join(folder).join("python"));
    beside
        .filter(|python| python.exists())
        .map_or("python3".into(), Into::into)
}

/// A `PYTHONPATH` that puts the copy of each of the user's folders in `import_path` first.
pub fn redirect(import_path: &str, scratch: &Scratch) -> Option<OsString> {
    let folders = import_path.lines().map(Path::new);
    let users = folders.filter(|folder| folder.starts_with(scratch.original_root()));
    let copies: Vec<PathBuf> = users.map(|folder| scratch.path(folder)).collect();
    let earlier = env::var_os("PYTHONPATH").map(|path| scratch.relocate(&path));
    let all = earlier
        .iter()
        .flat_map(env::split_paths)
        .chain(copies.clone());
    env::join_paths(all).ok().filter(|_| !copies.is_empty())
}
