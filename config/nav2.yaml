# Nav2's two costmaps and its collision monitor, for a robot with a lidar on /scan and this camera.
#
# nav2.launch.py takes the entries whose names begin with bicmp, and adds them to Nav2's stock parameters or to yours.
# You can instead merge these three sections into your own file. A silent camera then stops the robot on Jazzy and
# Kilted only, the robot cannot start from cold, and your behaviour trees must not clear a whole costmap: docs/nav2.md
# explains all three.
#
# Heights are in the costmap's global frame, with the floor at 0. Keep the decimal points: Nav2 refuses integers here.

local_costmap:
  local_costmap:
    ros__parameters:
      global_frame: odom
      robot_base_frame: base_link
      robot_radius: 0.22
      update_frequency: 10.0
      publish_frequency: 2.0
      rolling_window: true
      width: 10
      height: 10
      resolution: 0.05
      # Each sensor has a layer of its own, so that the lidar cannot clear a bar that only the camera sees.
      plugins: [lidar_layer, bicmp_layer, inflation_layer]

      lidar_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        observation_sources: scan
        scan: {topic: /scan, data_type: LaserScan, marking: true, clearing: true, max_obstacle_height: 2.0}

      # A voxel layer, because in the flat obstacle layer a ray that passes over a low box erases it.
      bicmp_layer:
        plugin: nav2_costmap_2d::VoxelLayer
        # The grid is 16 voxels high at most, and nothing is cleared unless the camera is inside it: here, below 1.6 m.
        origin_z: 0.0
        z_resolution: 0.1
        z_voxels: 16
        max_obstacle_height: 1.6
        # One marked voxel blocks a column, or an obstacle one voxel high would be missed.
        mark_threshold: 0
        observation_sources: bicmp_marking bicmp_clearing

        bicmp_marking:
          topic: /bicmp/points
          data_type: PointCloud2
          marking: true
          clearing: false
          min_obstacle_height: 0.15  # above the floor's noise and the robot's pitching
          max_obstacle_height: 1.6  # the default of 0 would drop every point
          obstacle_max_range: 4.0  # `bicmp rig` shows your rig's depth error at this range
          # In seconds, despite its name: after this long with no cloud, the controller sends no commands.
          # The launch file turns this off, since its guard stops the robot sooner.
          expected_update_rate: 1.0

        bicmp_clearing:
          topic: /bicmp/clearing_points
          data_type: PointCloud2
          marking: false
          clearing: true
          # Rays are filtered by the height of their far end, and those that end on the floor or overhead must pass.
          min_obstacle_height: -100.0
          max_obstacle_height: 100.0
          raytrace_max_range: 4.5

      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
        inflation_radius: 0.7
        cost_scaling_factor: 3.0

global_costmap:
  global_costmap:
    ros__parameters:
      global_frame: map
      robot_base_frame: base_link
      robot_radius: 0.22
      update_frequency: 2.0
      publish_frequency: 1.0
      resolution: 0.05
      track_unknown_space: true
      plugins: [static_layer, lidar_layer, bicmp_layer, inflation_layer]

      static_layer:
        plugin: nav2_costmap_2d::StaticLayer
        map_subscribe_transient_local: true

      lidar_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        observation_sources: scan
        scan: {topic: /scan, data_type: LaserScan, marking: true, clearing: true, max_obstacle_height: 2.0}

      # As above, but with a shorter reach, because a mark stays in this map until the camera sees past it.
      bicmp_layer:
        plugin: nav2_costmap_2d::VoxelLayer
        origin_z: 0.0
        z_resolution: 0.1
        z_voxels: 16
        max_obstacle_height: 1.6
        mark_threshold: 0
        observation_sources: bicmp_marking bicmp_clearing
        bicmp_marking:
          topic: /bicmp/points
          data_type: PointCloud2
          marking: true
          clearing: false
          min_obstacle_height: 0.15
          max_obstacle_height: 1.6
          obstacle_max_range: 2.5
        bicmp_clearing:
          topic: /bicmp/clearing_points
          data_type: PointCloud2
          marking: false
          clearing: true
          min_obstacle_height: -100.0
          max_obstacle_height: 100.0
          raytrace_max_range: 4.5

      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
        inflation_radius: 0.7
        cost_scaling_factor: 3.0

collision_monitor:
  ros__parameters:
    base_frame_id: base_link
    odom_frame_id: odom
    cmd_vel_in_topic: cmd_vel_smoothed
    cmd_vel_out_topic: cmd_vel
    # Jazzy and Kilted stop the robot when a source is older than this. Humble drops the source and DRIVES ON.
    source_timeout: 1.0

    polygons: [footprint_approach, bicmp_stop]
    footprint_approach:
      type: polygon
      action_type: approach
      footprint_topic: local_costmap/published_footprint
      time_before_collision: 2.0
    # Nothing moves the robot while there is something in this zone. Make it about 0.1 m larger than the robot.
    bicmp_stop:
      type: circle
      action_type: stop
      radius: 0.3
      sources_names: [bicmp]  # Humble has no such choice, and applies the zone to the lidar too

    observation_sources: [scan, bicmp]
    scan:
      type: scan
      topic: scan
    bicmp:
      type: pointcloud
      topic: /bicmp/points
      min_height: 0.15  # in base_frame_id
      max_height: 1.6  # the robot's height
