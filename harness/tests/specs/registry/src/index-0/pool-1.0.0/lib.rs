// Stands for a crate from a registry, by its path.

/// Returns whether its fault was off and its guard held.
pub async fn work(actor: &str) -> bool {
    misfire_points::point_async!("pool-get", actor).await;
    misfire_points::point_async!("shared-name", actor).await;
    !misfire_points::fault!("pool-full") && misfire_points::guard!("shared-guard") && misfire_points::guard!("pool-guard")
}
