// Text, controls, images, shapes, scissor and stencil clips, layers and effects. Nothing moves.
import QtQuick
import QtQuick.Controls.Fusion
import QtQuick.Effects
import QtQuick.Shapes

Rectangle {
    id: root
    required property url pattern
    gradient: Gradient {
        GradientStop { position: 0; color: "#16233f" }
        GradientStop { position: 1; color: "#47698a" }
    }

    Text {
        x: 24; y: 14; color: "white"; text: "Qt Quick on Direct3D 11"
        font { family: "Liberation Sans"; pixelSize: 44 }
    }
    Text {
        x: 24; y: 70; color: "#ffd27a"; renderType: Text.NativeRendering
        text: "Glyphs from <b>two</b> kinds of <i>cache</i>"
        font { family: "Liberation Serif"; pixelSize: 22 }
    }

    Frame {
        x: 24; y: 120; width: 230; height: 210
        background: Rectangle { color: "#eeeeee"; radius: 8 }
        Column {
            spacing: 12
            Button { text: "Button" }
            CheckBox { text: "Check box"; checked: true }
            Slider { value: 0.6 }
            Dial { value: 0.3; width: 80; height: 80 }
        }
    }

    // A turned clip needs the stencil buffer.
    Rectangle {
        x: 310; y: 140; width: 170; height: 170; rotation: 18; clip: true; color: "black"
        Image { x: -40; y: -40; width: 260; height: 260; rotation: -40; source: root.pattern; mipmap: true }
    }

    Shape {
        x: 550; y: 110; width: 220; height: 220
        layer { enabled: true; samples: 4 }
        ShapePath {
            strokeColor: "white"; strokeWidth: 4; startX: 110; startY: 205
            fillGradient: ConicalGradient {
                centerX: 110; centerY: 110
                GradientStop { position: 0; color: "crimson" }
                GradientStop { position: 0.5; color: "gold" }
                GradientStop { position: 1; color: "crimson" }
            }
            PathCubic { x: 110; y: 60; control1X: -80; control1Y: 70; control2X: 60; control2Y: -40 }
            PathCubic { x: 110; y: 205; control1X: 160; control1Y: -40; control2X: 300; control2Y: 70 }
        }
    }

    Item {
        id: discs
        x: 24; y: 380; width: 220; height: 180; clip: true
        Repeater {
            model: ["red", "lime", "dodgerblue"]
            Rectangle {
                required property int index
                required property string modelData
                x: 55 * index - 10; y: 60 * (index % 2); width: 140; height: 140; radius: 70
                color: modelData; opacity: 0.6
            }
        }
    }
    MultiEffect { x: 290; y: 380; width: 220; height: 180; source: discs; blurEnabled: true; blur: 0.7 }

    Image {
        x: 580; y: 390; width: 160; height: 160; source: root.pattern; smooth: false
        transform: Rotation { origin { x: 80; y: 80 } axis { x: 0.3; y: 1; z: 0 } angle: 40 }
        layer.enabled: true
        layer.effect: MultiEffect { shadowEnabled: true; shadowHorizontalOffset: 10; shadowVerticalOffset: 10 }
    }
}
