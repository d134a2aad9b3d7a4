// A face in 3D, on the three.js that NiceGUI ships. It draws only when something changes.
// Lengths are those of the face frame: +x the subject's left, +y up, +z forward.
import { OrbitControls, THREE } from "nicegui-scene";

// Shading without a gamma curve shows a shallow relief best.
THREE.ColorManagement.enabled = false;

const viewers = new Set();
const SKIN = 0xe8ded4, PLANE = 0x0072c8, CLICK_PX = 4, GRAB_PX = 9;
const COLOURS = { measured: "#d53e00", inferred: "#8a5cc2", corrected: "#0072c8", anchor: "#0072c8" };
// Degrees to the subject's left, and below.
const VIEWS = { front: [0, 0], right: [-90, 0], left: [90, 0], below: [0, 50], back: [180, 0] };

async function load(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error("The mesh is no longer held: load the page again.");
  return response.arrayBuffer();
}

async function geometryAt(url) {
  const buffer = await load(url), count = new Uint32Array(buffer, 0, 1)[0];
  const geometry = new THREE.BufferGeometry();
  geometry.setAttribute("position", new THREE.BufferAttribute(new Float32Array(buffer, 4, 3 * count), 3));
  geometry.setIndex(new THREE.BufferAttribute(new Uint32Array(buffer, 4 + 12 * count), 1));
  geometry.computeVertexNormals();
  return geometry;
}

export default {
  template: `
    <div class="viewer">
      <canvas></canvas><div class="marks"></div>
      <div v-if="mirrored" class="mirrored">Mirrored</div>
      <div v-if="problem" class="problem">{{ problem }}</div>
    </div>`,
  props: { group: String, scene: Object },
  data: () => ({ mirrored: false, problem: "" }),

  mounted() {
    const canvas = this.$el.firstChild;
    try {
      this.renderer = new THREE.WebGLRenderer({ canvas, antialias: true });
    } catch {
      this.problem = "This browser cannot draw in 3D: turn on WebGL.";
      return;
    }
    this.renderer.outputColorSpace = THREE.LinearSRGBColorSpace;
    this.renderer.setClearColor(0x181e28);
    this.camera = new THREE.OrthographicCamera();
    this.light = new THREE.DirectionalLight(0xffffff, 2.6);
    // The shader draws the plane's trace on the skin, at any zoom as a thin line.
    this.plane = { value: new THREE.Vector4(0, 0, 0, 1) };
    this.material = new THREE.MeshLambertMaterial({ side: THREE.DoubleSide });
    this.material.onBeforeCompile = (shader) => {
      shader.uniforms.plane = this.plane;
      shader.vertexShader = "uniform vec4 plane; varying float side;\n" + shader.vertexShader.replace(
        "#include <begin_vertex>", "#include <begin_vertex>\nside = dot(position, plane.xyz) - plane.w;");
      shader.fragmentShader = "varying float side;\n" + shader.fragmentShader.replace(
        "#include <dithering_fragment>",
        "gl_FragColor.rgb = mix(vec3(0.0, 0.447, 0.784), gl_FragColor.rgb, smoothstep(0.6, 1.4, abs(side) / (fwidth(side) + 1e-9)));");
    };
    this.mesh = new THREE.Mesh(new THREE.BufferGeometry(), this.material);
    this.extras = new THREE.Group();
    this.root = new THREE.Group().add(this.mesh, this.extras);
    this.world = new THREE.Scene().add(this.root, this.light, this.light.target, new THREE.AmbientLight(0xffffff, 0.6));
    this.marks = [];
    this.geometries = new Map();
    this.updates = Promise.resolve();

    // These come before the controls' own listeners, so that dragging a landmark does not turn the face.
    canvas.addEventListener("pointerdown", this.press);
    canvas.addEventListener("pointermove", this.drag);
    canvas.addEventListener("pointerup", this.release);
    this.controls = new OrbitControls(this.camera, canvas);
    this.controls.addEventListener("change", () => {
      this.draw();
      for (const other of viewers) if (other !== this && this.group && other.group === this.group) other.follow(this);
    });
    this.observer = new ResizeObserver(this.resize);
    this.observer.observe(this.$el);
    viewers.add(this);
    this.enqueue();
  },

  beforeUnmount() {
    viewers.delete(this);
    this.observer?.disconnect();
    this.renderer?.dispose();
    this.renderer?.forceContextLoss();
  },

  watch: { scene: "enqueue" },

  methods: {
    enqueue() {
      const scene = JSON.stringify(this.scene ?? null);
      if (!this.renderer || scene === this.queued) return;
      this.queued = scene;
      this.updates = this.updates
        .then(() => scene === this.queued && this.update(JSON.parse(scene)))
        .catch((error) => {
          this.problem = error.message;
          this.root.visible = false;
          this.draw();
        });
    },

    async update(scene) {
      this.root.visible = Boolean(scene);
      this.marks = [];
      this.$el.children[1].replaceChildren();
      if (!scene) return this.draw();
      if (!this.geometries.has(scene.mesh)) this.geometries.set(scene.mesh, await geometryAt(scene.mesh));
      const geometry = this.geometries.get(scene.mesh), colours = scene.colours && await load(scene.colours);
      for (const [url, old] of [...this.geometries].slice(0, -4)) if (old !== geometry) old.dispose(), this.geometries.delete(url);
      if (colours) geometry.setAttribute("color", new THREE.BufferAttribute(new Uint8Array(colours), 3, true));
      this.material.needsUpdate ||= this.material.vertexColors !== Boolean(colours);
      this.material.vertexColors = Boolean(colours);
      this.material.color.set(colours ? 0xffffff : SKIN);
      this.mesh.geometry = geometry;
      this.plane.value.set(...(scene.plane ?? [0, 0, 0, 1]));
      // Every face is one unit wide here, so that faces of any size can share a camera.
      this.root.scale.set(scene.mirrored ? -1 : 1, 1, 1).divideScalar(scene.width);
      const [x, y, z] = scene.askew ?? [0, 0, 0];
      this.root.rotation.set(0, 0.06 * y, 0.06 * z);
      this.root.position.x = 0.04 * x;
      this.root.updateMatrixWorld();
      this.mirrored = Boolean(scene.mirrored);
      this.problem = "";

      for (const old of [...this.extras.children]) old.geometry.dispose(), old.material.dispose(), this.extras.remove(old);
      if (scene.lines) {
        const lines = new THREE.BufferGeometry().setAttribute("position", new THREE.Float32BufferAttribute(scene.lines, 3));
        this.extras.add(new THREE.LineSegments(lines, new THREE.LineBasicMaterial({ color: 0x1b2430 })));
      }
      if (scene.plane) {
        const normal = new THREE.Vector3(...scene.plane), size = 2.6 * scene.width;
        const material = new THREE.MeshBasicMaterial({ color: PLANE, opacity: 0.16, transparent: true, side: THREE.DoubleSide, depthWrite: false });
        const sheet = new THREE.Mesh(new THREE.PlaneGeometry(size, size).rotateY(Math.PI / 2).translate(0, 0, -0.3 * size), material);
        sheet.quaternion.setFromUnitVectors(new THREE.Vector3(1, 0, 0), normal);
        sheet.position.copy(normal).multiplyScalar(scene.plane[3]);
        this.extras.add(sheet);
      }
      const sides = scene.sides ? [["R", -1], ["L", 1]].map(([name, x]) => ({ name, state: "side", at: [x * scene.sides, 0.45 * scene.width, 0] })) : [];
      this.marks = [...(scene.points ?? []), ...sides].map(this.mark);
      const framing = JSON.stringify([scene.centre, scene.radius]);
      if (framing !== this.framing) {
        this.framing = framing;
        this.centre = new THREE.Vector3(...scene.centre);
        this.radius = scene.radius;
        const leader = [...viewers].find((other) => other !== this && this.group && other.group === this.group && other.centre);
        leader ? this.follow(leader) : this.look("front");
      }
      this.resize();
      requestAnimationFrame(() => (this.$el.dataset.shown = scene.id));
    },

    mark(point) {
      const element = document.createElement("div");
      element.className = `mark ${point.state} ${point.selected ? "selected" : ""}`;
      element.dataset.name = point.name;
      element.style.setProperty("--colour", COLOURS[point.state]);
      element.appendChild(document.createElement("span")).textContent = point.name;
      if (point.labelled) element.classList.add("labelled");
      this.$el.children[1].append(element);
      return { ...point, element, at: new THREE.Vector3(...point.at), normal: point.normal && new THREE.Vector3(...point.normal) };
    },

    look(view) {
      if (!this.centre) return;
      const [left, below] = VIEWS[view].map(THREE.MathUtils.degToRad);
      this.controls.target.copy(this.centre);
      this.camera.position.setFromSphericalCoords(20, Math.PI / 2 + below, left).add(this.centre);
      this.camera.zoom = 1;
      this.resize();
      this.controls.update();
      this.controls.dispatchEvent({ type: "change" });
    },

    follow(leader) {
      this.camera.position.copy(leader.camera.position);
      this.camera.quaternion.copy(leader.camera.quaternion);
      this.camera.zoom = leader.camera.zoom;
      this.controls.target.copy(leader.controls.target);
      this.camera.updateProjectionMatrix();
      this.draw();
    },

    resize() {
      const { clientWidth: width, clientHeight: height } = this.$el;
      if (!width || !height || !this.radius) return;
      const unit = this.radius / Math.min(width, height), size = `${width} ${height} ${devicePixelRatio}`;
      if (size !== this.size) {
        this.renderer.setPixelRatio(devicePixelRatio);
        this.renderer.setSize(width, height, false);
        this.size = size;
      }
      Object.assign(this.camera, { left: -width * unit, right: width * unit, top: height * unit, bottom: -height * unit, near: 1, far: 40 });
      this.camera.updateProjectionMatrix();
      this.draw();
    },

    draw() {
      this.frame ||= requestAnimationFrame(() => {
        this.frame = 0;
        this.camera.updateMatrixWorld();
        this.light.position.set(-0.3, 0.4, 1).applyQuaternion(this.camera.quaternion);
        this.renderer.render(this.world, this.camera);
        this.placeMarks();
      });
    },

    placeMarks() {
      const { clientWidth: width, clientHeight: height } = this.$el;
      const toward = this.camera.getWorldDirection(new THREE.Vector3()).negate();
      const pixelsPerUnit = (this.root.scale.y * this.camera.zoom * height) / (2 * this.camera.top);
      for (const mark of this.marks) {
        const { x, y } = this.root.localToWorld(mark.at.clone()).project(this.camera);
        mark.pixel = [((1 + x) * width) / 2, ((1 - y) * height) / 2];
        // From the side, R and L would stand on top of each other.
        const farSide = mark.state === "side" && toward.x * Math.sign(mark.at.x * this.root.scale.x) < -0.7;
        mark.hidden = !mark.selected && (farSide || Boolean(mark.normal && mark.normal.dot(toward) < -0.15));
        mark.element.hidden = mark.hidden;
        const [across, down] = mark.state === "side" ? [Math.max(14, Math.min(mark.pixel[0], width - 14)), Math.max(16, Math.min(mark.pixel[1], height - 16))] : mark.pixel;
        mark.element.style.translate = `${across}px ${down}px`;
        mark.element.style.setProperty("--radius", `${(mark.radius ?? 0) * pixelsPerUnit}px`);
      }
    },

    surfaceUnder(event) {
      const ray = new THREE.Raycaster(), { clientWidth: width, clientHeight: height } = this.$el;
      ray.setFromCamera({ x: (2 * event.offsetX) / width - 1, y: 1 - (2 * event.offsetY) / height }, this.camera);
      const [hit] = ray.intersectObject(this.mesh);
      return hit && this.root.worldToLocal(hit.point);
    },

    markUnder(event) {
      const distance = (mark) => Math.hypot(mark.pixel[0] - event.offsetX, mark.pixel[1] - event.offsetY) - Boolean(mark.selected);
      const near = this.marks.filter((mark) => mark.movable && mark.pixel && !mark.hidden && distance(mark) < GRAB_PX);
      return near.sort((a, b) => distance(a) - distance(b))[0];
    },

    press(event) {
      if (event.button) return;
      this.pressed = { x: event.offsetX, y: event.offsetY, mark: this.markUnder(event), id: this.$el.dataset.shown };
      this.controls.enabled = !this.pressed.mark;
      if (this.pressed.mark) event.target.setPointerCapture(event.pointerId);
    },

    drag(event) {
      const pressed = this.pressed;
      if (!pressed) {
        const under = this.markUnder(event);
        for (const mark of this.marks) mark.element.classList.toggle("hovered", mark === under);
        event.target.style.cursor = under ? "grab" : "";
        return;
      }
      pressed.moved ||= Math.hypot(event.offsetX - pressed.x, event.offsetY - pressed.y) > CLICK_PX;
      if (pressed.mark && pressed.moved) pressed.mark.element.style.translate = `${event.offsetX}px ${event.offsetY}px`;
    },

    release(event) {
      const pressed = this.pressed;
      this.pressed = null;
      this.controls.enabled = true;
      if (!pressed || (pressed.moved && !pressed.mark)) return;
      if (pressed.mark && !pressed.moved) return this.$emit("chosen", { id: pressed.id, name: pressed.mark.name });
      const point = this.surfaceUnder(event);
      if (point) this.$emit("picked", { id: pressed.id, name: pressed.mark?.name ?? null, point: point.toArray() });
      else this.placeMarks();
    },
  },
};
