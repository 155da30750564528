/// Marks a place where a spec may hold the thread, or a plan may inject a fault.
///
/// The second argument is a key that specs and plans can match: anything that implements
/// `Display`, or a path. It is borrowed, and evaluated only when someone asked for this point.
///
/// In async code use [`point_async!`](crate::point_async), which holds the task and lets its thread run on.
///
/// ```
/// # use misfire_points::point;
/// # let file_name = "bad.py";
/// point!("scan");
/// point!("extract", file_name);
/// ```
#[macro_export]
macro_rules! point {
    ($name:literal $(, $key:expr)? $(,)?) => {
        $crate::__mark!($name $(, $key)?;
            armed {
                let site = $crate::__site!(Point, "point", $name);
                if site.is_wanted() {
                    site.point($crate::__key!($($key)?));
                }
            }
            unarmed {}
        )
    };
}

/// Like [`point!`], but gives a future: a held task yields, and its thread runs on.
///
/// The future is ready at once unless a spec holds it. It is safe to drop while it is held.
///
/// ```
/// # use misfire_points::point_async;
/// async fn drain() {
///     point_async!("drain").await;
/// }
/// ```
#[macro_export]
macro_rules! point_async {
    ($name:literal $(, $key:expr)? $(,)?) => {
        $crate::__mark!($name $(, $key)?;
            armed {
                let site = $crate::__site!(Point, "point", $name);
                if site.is_wanted() {
                    site.point_async($crate::__key!($($key)?))
                } else {
                    $crate::armed::PointFuture::OPEN
                }
            }
            unarmed { ::core::future::ready(()) }
        )
    };
}

/// Is `false`, unless a spec or a plan switches this fault on. Takes a key as [`point!`] does.
///
/// ```
/// # use misfire_points::fault;
/// fn write() -> Result<(), &'static str> {
///     if fault!("write") {
///         return Err("disk full");
///     }
///     Ok(())
/// }
/// assert!(write().is_ok());
/// ```
#[macro_export]
macro_rules! fault {
    ($name:literal $(, $key:expr)? $(,)?) => {
        $crate::__mark!($name $(, $key)?;
            armed {
                let site = $crate::__site!(Fault, "fault", $name);
                site.is_wanted() && site.fault($crate::__key!($($key)?))
            }
            unarmed { false }
        )
    };
}

/// Is `true`, unless `MISFIRE_REVERT` names this guard.
///
/// Put it around one piece of a fix; an `else` may hold the old code. A name holds for the whole
/// workspace, and sites that share it revert together.
///
/// ```
/// # use misfire_points::guard;
/// # fn wait_for_drain() {}
/// if guard!("drain-before-reap") {
///     wait_for_drain();
/// }
/// ```
#[macro_export]
macro_rules! guard {
    ($name:literal $(,)?) => {
        $crate::__mark!($name;
            armed {
                #[used]
                static GUARD: $crate::armed::Guard =
                    $crate::armed::Guard::new($name, $crate::__marker!("guard", $name));
                GUARD.holds()
            }
            unarmed { true }
        )
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __mark {
    ($name:literal $(, $key:expr)?; armed $armed:block unarmed $unarmed:block) => {{
        const _: () = $crate::unarmed::check_name($name);
        // The key counts as used in every build, so that none warns about it.
        $(if false {
            let _ = &$key;
        })?
        $crate::__choose!($armed $unarmed)
    }};
}

#[cfg(not(all(feature = "armed", unix)))]
#[doc(hidden)]
#[macro_export]
macro_rules! __choose {
    ($armed:block $unarmed:block) => {
        $unarmed
    };
}

// The attributes are judged in the crate that holds the mark, whose profile is the one that counts.
#[cfg(all(feature = "armed", unix, not(feature = "arm-release")))]
#[doc(hidden)]
#[macro_export]
macro_rules! __choose {
    ($armed:block $unarmed:block) => {{
        #[cfg(debug_assertions)]
        $armed
        #[cfg(not(debug_assertions))]
        $unarmed
    }};
}

#[cfg(all(feature = "armed", unix, feature = "arm-release"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __choose {
    ($armed:block $unarmed:block) => {
        $armed
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __site {
    ($kind:ident, $word:literal, $name:literal) => {{
        #[used]
        static SITE: $crate::armed::Site = $crate::armed::Site::new(
            $crate::armed::Kind::$kind,
            $name,
            $crate::__marker!($word, $name),
        );
        &SITE
    }};
}

/// The text by which tools find a mark in a binary without running it.
#[doc(hidden)]
#[macro_export]
macro_rules! __marker {
    ($word:literal, $name:literal) => {
        ::core::concat!(
            "misfire-site:",
            $word,
            "\t",
            $name,
            "\t",
            ::core::file!(),
            "\t",
            ::core::line!(),
            "\0"
        )
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __key {
    () => {
        ::core::option::Option::None
    };
    ($key:expr) => {{
        #[allow(unused_imports)]
        use $crate::armed::{DisplayKey as _, PathKey as _};
        // A statement, so that a lock that the key takes is released before the thread is held.
        let key = (&$crate::armed::Key(&$key)).misfire_key();
        ::core::option::Option::Some(key)
    }};
}
